"""Why an actor does what it does, as plain values that JSON can hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import as_costs
from rl.deploy.budgets import as_given
from rl.deploy.dial import Dial
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals
from rl.families.q_values import with_q_values
from rl.models.autoencoder import Autoencoder
from rl.types import Array

LATEST = ("step", "action", "action_chances", "reward_to_come", "cost_to_come", "unfamiliar")


class Decision(NamedTuple):
    """One step of a batch of episodes."""

    seen: Situation
    knob: Array
    action: Array


def explain(
    dial: Dial, autoencoder: Autoencoder | None, budget: Array, on_dial: bool, last: Decision | None
) -> list[dict[str, Any]]:
    """For each of [episodes, costs] budgets, its mixture and its episode's latest decision."""
    blank = [dict.fromkeys(LATEST)] * len(budget)
    latest = _decisions(dial.family, autoencoder, last) if last else blank
    explained = []
    certificate = dial.certificate
    names = dial.certificate.costs
    for limit, decision in zip(map(as_costs, budget), latest, strict=True):
        # A budget that was set mid-episode rests on the network's estimate alone.
        lottery = certificate.lottery(limit) if on_dial else []
        promise = {
            "budget": as_given(limit, names),
            "certified": certificate.certified(limit) if on_dial else "no",
            "mixture": [
                {"setting": m.label, "probability": probability}
                | _totals([m.reward, m.cost], names)
                for m, probability in lottery
            ],
        }
        expected = {name: decision[f"{name}_to_come"] for name in ("reward", "cost")}
        if on_dial:
            expected = _totals(sum(p * np.append(m.reward, m.cost) for m, p in lottery), names)
        promise |= {f"expected_{name}": value for name, value in expected.items()}
        if names:
            blocked = certificate.in_the_way(limit) if on_dial else []
            slopes = as_given(certificate.shadow_prices(limit), names)
            known = on_dial and not blocked
            promise |= {"in_the_way": blocked, "shadow_prices": slopes if known else None}
        explained.append(promise | decision)
    return explained


def _plain(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _plain(part) for key, part in action.items()}
    return list(map(_plain, action)) if isinstance(action, tuple) else np.asarray(action).tolist()


def _totals(values: Any, names: Sequence[str]) -> dict[str, Any]:
    reward, *costs = np.hstack(values).tolist()
    return {"reward": reward, "cost": as_given(costs, names)}


def _decisions(
    whole: Family, autoencoder: Autoencoder | None, last: Decision
) -> list[dict[str, Any]]:
    family, knob = whole.narrowed(last.knob)
    now = last.seen
    n = len(last.knob)
    numbers = [last.action] * 3
    p_high = np.zeros(n)
    unfamiliar = [None] * n
    if valued := with_q_values(family):
        q, allowed = valued.values_and_mask(now.rows, now.steps, now.allowed)
        low, high, p_high = valued.choice(q, allowed, knob)
        numbers[1:] = low // valued.heads, high // valued.heads
        if autoencoder:
            unfamiliar = autoencoder.unfamiliar_states(now.rows, last.action).tolist()
    action, first, second = (list(map(_plain, family.task.actions.each(x))) for x in numbers)
    probabilities = [
        [{"action": a, "probability": 1.0}]
        if a == b
        else [{"action": a, "probability": 1 - p}, {"action": b, "probability": p}]
        for a, b, p in zip(first, second, p_high.tolist(), strict=True)
    ]
    to_come = (
        _totals(row, family.task.costs).values() if np.isfinite(row).all() else (None, None)
        for row in expected_totals(family, now, knob)
    )
    columns = [now.step] * n, action, probabilities, *zip(*to_come, strict=True), unfamiliar
    return [dict(zip(LATEST, values, strict=True)) for values in zip(*columns, strict=True)]

"""Why an actor does what it does, as plain values that JSON can hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import as_costs
from rl.nets.autoencoder import Autoencoder
from rl.policy.budgets import as_given
from rl.policy.dial import Dial
from rl.policy.families.base import Family
from rl.policy.families.q_values import with_q_values
from rl.types import Array

LATEST = ("step", "action", "action_chances", "reward_to_come", "cost_to_come", "unfamiliar")


class Decision(NamedTuple):
    rows: Array
    allowed: Array
    step: int
    knob: Array
    action: Array


def explain(
    dial: Dial, autoencoder: Autoencoder | None, budget: Array, on_dial: bool, last: Decision | None
) -> list[dict[str, Any]]:
    latest = (
        _decisions(dial.family, autoencoder, last)
        if last
        else [dict.fromkeys(LATEST)] * len(budget)
    )
    explained, certificate, names = [], dial.certificate, dial.certificate.costs
    for limit, decision in zip(map(as_costs, budget), latest, strict=True):
        # A budget that was set mid-episode rests on the network's estimate alone.
        lottery = certificate.lottery(limit) if on_dial else []
        promise = {
            "budget": as_given(limit, names),
            "certified": certificate.certified(limit) if on_dial else "no",
            "mixture": [
                {"setting": m.label, "probability": chance} | _totals([m.reward, m.cost], names)
                for m, chance in lottery
            ],
        }
        expected = {name: decision[f"{name}_to_come"] for name in ("reward", "cost")}
        if on_dial:
            expected = _totals(sum(p * np.append(m.reward, m.cost) for m, p in lottery), names)
        promise |= {f"expected_{name}": value for name, value in expected.items()}
        if names:
            blocked = certificate.in_the_way(limit) if on_dial else []
            prices = as_given(certificate.shadow_prices(limit), names)
            known = on_dial and not blocked
            promise |= {"in_the_way": blocked, "shadow_prices": prices if known else None}
        explained.append(promise | decision)
    return explained


def _totals(values: Any, names: Sequence[str], suffix: str = "") -> dict[str, Any]:
    reward, *costs = np.hstack(values).tolist()
    return {f"reward{suffix}": reward, f"cost{suffix}": as_given(as_costs(costs), names)}


def _decisions(
    any_family: Family, autoencoder: Autoencoder | None, last: Decision
) -> list[dict[str, Any]]:
    n, (any_family, knob) = len(last.rows), any_family.narrowed(last.knob)
    last, names = last._replace(knob=knob), any_family.task.costs
    if not (family := with_q_values(any_family)):
        taken = any_family.task.actions.decode(last.action).tolist()
        known = (
            {"action": a, "action_chances": [{"action": a, "probability": 1.0}]} for a in taken
        )
        expected = any_family.expected(last.rows, last.step, last.allowed, last.knob)
        outlooks = (
            _totals(pair, names, "_to_come") if np.isfinite(pair).all() else {}
            for pair in expected.tolist()
        )
        blank = dict.fromkeys(LATEST) | {"step": last.step}
        return [blank | each | outlook for each, outlook in zip(known, outlooks, strict=True)]
    q, allowed = family.values_and_mask(last.rows, np.full(n, last.step), last.allowed)
    choice = family.choice(q, allowed, last.knob)
    action, low, high = (
        family.task.actions.decode(numbers).tolist()
        for numbers in (last.action, choice.low // family.heads, choice.high // family.heads)
    )
    chances = [
        [{"action": a, "probability": 1.0}]
        if a == b
        else [{"action": a, "probability": 1 - p}, {"action": b, "probability": p}]
        for a, b, p in zip(low, high, choice.p_high.tolist(), strict=True)
    ]
    unfamiliar = (
        autoencoder.unfamiliar_states(last.rows, last.action).tolist()
        if autoencoder
        else [None] * n
    )
    to_come = zip(*(_totals(row, names).values() for row in choice.expected(q)), strict=True)
    columns = [last.step] * n, action, chances, *to_come, unfamiliar
    return [dict(zip(LATEST, values, strict=True)) for values in zip(*columns, strict=True)]

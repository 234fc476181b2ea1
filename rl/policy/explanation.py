"""Why an actor does what it does, as plain values that JSON can hold."""

from typing import Any, NamedTuple

import numpy as np

from rl.nets.autoencoder import Autoencoder
from rl.policy.dial import Certificate, Dial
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
    explained = []
    for limit, decision in zip(budget.tolist(), latest, strict=True):
        # A budget that was set mid-episode rests on the network's estimate alone.
        mixture = _mixture(dial.certificate, limit) if on_dial else []
        expected = {
            f"expected_{name}": sum(m["probability"] * m[name] for m in mixture)
            if on_dial
            else decision[f"{name}_to_come"]
            for name in ("reward", "cost")
        }
        certified = dial.certified(limit) if on_dial else "no"
        promise = {"budget": limit, "certified": certified, "mixture": mixture}
        explained.append(promise | expected | decision)
    return explained


def _mixture(certificate: Certificate, budget: float) -> list[dict[str, Any]]:
    (low,), (high,), (p_high,) = certificate.mixture(np.array([budget]))
    measured = {m.setting: m for m in certificate.settings}
    return [
        {"setting": m.label, "probability": float(chance), "reward": m.reward, "cost": m.cost}
        for m, chance in ((measured[low], 1 - p_high), (measured[high], p_high))
        if chance > 0
    ]


def _decisions(
    any_family: Family, autoencoder: Autoencoder | None, last: Decision
) -> list[dict[str, Any]]:
    n, (any_family, knob) = len(last.rows), any_family.narrowed(last.knob)
    last = last._replace(knob=knob)
    if not (family := with_q_values(any_family)):
        taken = any_family.task.actions.decode(last.action).tolist()
        known = (
            {"action": a, "action_chances": [{"action": a, "probability": 1.0}]} for a in taken
        )
        expected = any_family.expected(last.rows, last.step, last.allowed, last.knob)
        outlooks = (
            dict(zip(LATEST[3:], pair, strict=False)) if np.isfinite(pair).all() else {}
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
    columns = [last.step] * n, action, chances, *choice.expected(q).T.tolist(), unfamiliar
    return [dict(zip(LATEST, values, strict=True)) for values in zip(*columns, strict=True)]

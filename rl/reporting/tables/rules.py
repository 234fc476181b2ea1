"""Gains at equal cost as rows and as text, and the parameters of a user's rule."""

from collections.abc import Sequence
from math import floor, log10
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Evaluated, Gain, Interval
from rl.deploy.dial import Certificate
from rl.families.rules.parameters import restored


def at_equal_cost(evaluated: Evaluated, name: str) -> Gain | None:
    """Over the rule as it is, or over the logging policy."""
    wanted = "equal cost", name, None
    return next((g for g in evaluated.gains if (g.kind, g.baseline, g.budget) == wanted), None)


def interval_text(each: Interval | None, unit: str = "") -> str:
    if not each:
        return ""
    ends = [end for end in (each.low, each.high) if end is not None]
    if not any((each.mean, *ends)):
        return "0"
    half = max((abs(end - each.mean) for end in ends), default=0) or abs(each.mean) / 10
    digits = max(0, 1 - floor(log10(half))) if half else 0

    def show(value: float) -> str:
        """A verdict may rest on the sign of an end, so none is rounded to 0."""
        needed = digits if round(value, digits) or not value else -floor(log10(abs(value)))
        return f"{value:+z,.{needed}f}"

    if not ends:
        return show(each.mean) + unit
    span = " to ".join(map(show, ends)) if ends[1:] else f"up to {show(ends[0])}"
    return f"{show(each.mean)}{unit} (95% interval {span})"


def interval_columns(name: str, each: Interval | None) -> dict[str, float]:
    values = (each.mean, each.low, each.high) if each else (None,) * 3
    names = name, f"{name}_low", f"{name}_high"
    return {k: np.nan if v is None else v for k, v in zip(names, values, strict=True)}


def parameters_text(certificate: Certificate, budget: Costs) -> str:
    """The rule's parameters that a budget plays, with the share of the episodes for each."""
    lottery = [(m, p) for m, p in certificate.lottery(budget) if p >= 0.005]
    return "; ".join(
        ", ".join(f"{name}={value}" for name, value in restored(m.parameters).items())
        + f" ({probability:.0%})" * (len(lottery) > 1)
        for m, probability in lottery
        if m.parameters
    )


def parameter_columns(
    certificate: Certificate, budget: Costs, gains: Sequence[Gain] = ()
) -> dict[str, Any]:
    """`parameters`, and the rule's best setting that keeps to the budget on its own."""
    certified = [m.parameters for m in certificate.settings if m.parameters is not None]
    measured = {gain.budget: gain.parameters for gain in gains if gain.parameters}
    names = [name for each in (*certified, *measured.values()) for name in each or ()]
    if not names:
        return {}
    # Beside a learner, the certificate lacks the tuned settings that the learner beats.
    has_learner = len(certified) < len(certificate.settings)
    if has_learner and measured:
        best = measured.get(budget) or {}
    else:
        best = _best_certified(certificate, budget)
    best = restored(best)
    columns = {f"rule.{name}": best.get(name, np.nan) for name in names}
    return {"parameters": parameters_text(certificate, budget) or np.nan} | columns


def _best_certified(certificate: Certificate, budget: Costs) -> dict[str, Any]:
    allowed = np.add(budget, 1e-9 * np.abs(budget))
    alone = [m for m in certificate.settings if m.parameters and (m.cost_bound <= allowed).all()]
    trusted = (m for m in alone if m.trusted and certificate.kind != "no")
    best = max(trusted, key=lambda m: m.dial_reward, default=None)
    return (best and best.parameters) or {}

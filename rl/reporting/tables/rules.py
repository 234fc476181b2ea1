"""What is said of a user's rule: the verdict, its rows among the baselines, its parameters."""

from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import Costs, by_cost
from rl.data.summaries import Evaluated, Gain, Interval
from rl.evidence.gains import RULE, TUNED_RULE
from rl.policy.dial import Certificate

BEATS_TUNED, BEATS = (
    "The policy beats your rule, even when that is tuned.",
    "The policy beats your rule.",
)
TUNING_PAYS, KEEP_TUNED = "Tuning your rule pays.", "Keep your rule, but tune it."
KEEP, KEEP_BETTER = "Keep your rule.", "Keep your rule, which does better."
UNKNOWN = "These logs cannot compare the policy with your rule."


# Shares of the reward's range, set by hand. Mixing only a few settings alone moves it a little.
CLEAR_LOSS, CLEAR_GAIN = 0.05, 0.02


class Verdict(NamedTuple):
    text: str
    good: bool


def at_equal_cost(evaluated: Evaluated, name: str) -> Gain | None:
    """Over the rule as it is, or over the tuned one as a mean over the budgets."""
    wanted = "equal cost", name, None
    return next((g for g in evaluated.gains if (g.kind, g.baseline, g.budget) == wanted), None)


def verdict_on_rule(evaluated: Evaluated, is_the_rule: bool = False) -> Verdict | None:
    """`is_the_rule` if the policy is only the tuned rule."""
    own, tuned = at_equal_cost(evaluated, RULE), at_equal_cost(evaluated, TUNED_RULE)
    tuned = None if is_the_rule else tuned
    if not (strongest := tuned or own):
        return None
    if not strongest.gain or strongest.gain.low is None:
        return Verdict(UNKNOWN, False)
    rewards = [each.measured.reward for each in evaluated.corners]
    span = np.ptp(rewards + [x for g in evaluated.gains for x in (g.reward, g.policy_reward)])
    if _is_gain(strongest, span):
        opening = BEATS_TUNED if tuned else TUNING_PAYS if is_the_rule else BEATS
    elif tuned and own and _is_gain(own, span):
        opening = KEEP_TUNED
    else:
        opening = KEEP_BETTER if (strongest.gain.high or 0) < -CLEAR_LOSS * span else KEEP
    sentences = [opening]
    sentences += (
        [_sentence("Against the tuned rule, as a mean over the budgets,", tuned)] if tuned else []
    )
    sentences += [_sentence("Against the rule as it is,", own)] if own else []
    if is_the_rule and at_equal_cost(evaluated, TUNED_RULE):
        sentences.append("The frontier has its parameters for each budget.")
    if opening == KEEP_TUNED:
        sentences.append("learner=rule certifies its parameters for each budget.")
    return Verdict(" ".join(sentences), opening in (BEATS_TUNED, BEATS, TUNING_PAYS))


def _is_gain(each: Gain, span: float) -> bool:
    return bool(each.gain and (each.gain.low or 0) > 0 and each.gain.mean > CLEAR_GAIN * span)


def _sentence(opening: str, each: Gain) -> str:
    has_cost = any((*each.cost, *each.policy_cost))
    if np.greater(each.policy_cost, np.add(each.cost, 1e-3 * np.abs(each.cost))).any():
        ours, theirs = (", ".join(f"{x:.3g}" for x in c) for c in (each.policy_cost, each.cost))
        return (
            f"{opening} the policy cannot keep the cost as low. It earns {each.policy_reward:.4g} "
            f"at a cost of {ours}, and the rule {each.reward:.4g} at {theirs}."
        )
    text = f"{opening} the gain{' at equal cost' * has_cost} is {interval_text(each.gain)}."
    if not has_cost or each.cost[1:]:
        return text
    if not each.saved:
        return f"{text} The policy does not always reach its reward."
    return f"{text[:-1]}, and the cost saved at equal reward is {interval_text(each.saved)}."


def interval_text(each: Interval | None) -> str:
    if not each:
        return ""
    ends = [end for end in (each.low, each.high) if end is not None]
    if not any((each.mean, *ends)):
        return "0"
    half = max((abs(end - each.mean) for end in ends), default=0) or abs(each.mean) / 10
    show = f"{{:+,.{max(0, 1 - floor(log10(half))) if half else 0}f}}".format
    if not ends:
        return show(each.mean)
    span = " to ".join(map(show, ends)) if ends[1:] else f"up to {show(ends[0])}"
    return f"{show(each.mean)} (95% interval {span})"


def interval_columns(name: str, each: Interval | None) -> dict[str, float]:
    values = (each.mean, each.low, each.high) if each else (None,) * 3
    names = name, f"{name}_low", f"{name}_high"
    return {k: np.nan if v is None else v for k, v in zip(names, values, strict=True)}


def name_of(each: Gain) -> str:
    return each.baseline + ", over all budgets" * (each.baseline != RULE and not each.budget)


def rule_rows(evaluated: Evaluated) -> pd.DataFrame:
    """The rows of baselines.csv: the rule as it is, and the tuned one at each budget."""
    if not (gains := [each for each in evaluated.gains if each.kind == "equal cost"]):
        return pd.DataFrame()
    rows: list[dict[str, Any]] = []
    for each in gains:
        row = {"baseline": name_of(each), "reward": each.reward, "cost": each.cost}
        row |= {"budget": each.budget or (np.nan,) * len(each.cost)}
        row |= {"policy_reward": each.policy_reward, "policy_cost": each.policy_cost}
        rows.append(
            row | interval_columns("gain", each.gain) | interval_columns("cost_saved", each.saved)
        )
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return pd.DataFrame(by_cost(columns, evaluated.costs))


def parameters_text(certificate: Certificate, budget: Costs) -> str:
    """The rule's parameters that a budget plays, with the share of the episodes for each."""
    lottery = [(m, p) for m, p in certificate.lottery(budget) if p >= 0.005]
    return "; ".join(
        ", ".join(f"{name}={value}" for name, value in m.parameters.items())
        + f" ({probability:.0%})" * (len(lottery) > 1)
        for m, probability in lottery
        if m.parameters
    )


def parameter_columns(certificate: Certificate, budget: Costs) -> dict[str, Any]:
    """`parameters`, and the rule's best setting that is certified for the budget on its own."""
    if not (names := [name for m in certificate.settings for name in m.parameters or ()]):
        return {}
    allowed = np.add(budget, 1e-9 * np.abs(budget))
    alone = [m for m in certificate.settings if m.parameters and (m.cost_bound <= allowed).all()]
    trusted = (m for m in alone if m.trusted and certificate.kind != "no")
    best = max(trusted, key=lambda m: m.dial_reward, default=None)
    values = (best and best.parameters) or {}
    columns = {f"rule.{name}": values.get(name, np.nan) for name in names}
    return {"parameters": parameters_text(certificate, budget) or np.nan} | columns

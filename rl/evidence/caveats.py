"""Warnings about what logs cannot show."""

import numpy as np

from rl.data.actions import Actions
from rl.data.costs import Costs
from rl.data.summaries import Gap
from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.evidence.margins import MOST_UNCOVERED
from rl.families.base import Family
from rl.families.q_values import with_q_values
from rl.models.tabular.models import MAX_PREDICTIONS
from rl.types import Array

WIDE = 0.5  # an interval's half-width, in standard deviations of one episode's total
MOSTLY, STATES_CHECKED = 0.5, 20_000
NOT_AS_STATED = {
    "logged": "The logged propensities do not fit how often the actions were taken, so estimated "
    "ones stand in. Each should be the probability of the action that its row took.",
    "randomised": "The observations predict the logged action, so it was not drawn at random as "
    "env.propensity=randomised says. Estimated propensities stand in.",
}


def too_wide(name: str, half: Array, budgets: list[Costs], totals: Array) -> list[str]:
    """A warning for budgets with wide intervals. `totals` are the logged episodes' own."""
    if not (wide := (half > WIDE * totals.std()) & (totals.std() > 0)).any():
        return []
    return [
        f"The {name} is known only roughly at these budgets: {_some(budgets, wide)}. "
        f"Estimates there may be off by {half.max():.3g}. More logs, or more varied ones, would "
        "narrow that."
    ]


def without_figures(gap: Gap | None, budgets: list[Costs], is_lacking: Array) -> list[str]:
    """A warning for the budgets that have no figure, or else for settings that were left out."""
    if gap is None:
        return []
    if is_lacking.any():
        return [
            f"Cannot tell what the policy earns at these budgets: {_some(budgets, is_lacking)}. It "
            "goes where the logs hardly did, or its model is refuted there. So its reward is left "
            f"out, and so is its cost unless known prices settle that. {what_to_log(gap)}"
        ]
    return [
        "The dial leaves out some settings that looked good, since the logs cannot vouch for them. "
        + what_to_log(gap)
    ]


def what_to_log(gap: Gap) -> str:
    """The advice, as a sentence."""
    taking = f" that take the action {' or '.join(gap.actions)} more often" if gap.actions else ""
    low, high = f"{gap.low:.4g}", f"{gap.high:.4g}"
    span = f"about {low}" if low == high else f"between {low} and {high}"
    where = f", above all where {gap.column} is {span}" if gap.column else ""
    return f"Log about {gap.episodes:,} more episodes{taking or ' of the policy'}{where}."


def beyond_the_logs(budgets: list[Costs], costs: Array, ends: list[str]) -> list[str]:
    """A warning for each cost whose largest budget is above that of every logged episode."""
    return [
        f"No logged episode costs more than {most:.4g}{end.replace('.', ' in ', 1)}: the logs "
        "never visit anything riskier. No extra reward is promised for larger budgets."
        for budget, most, end in zip(np.max(budgets, axis=0), costs.max(axis=0), ends, strict=True)
        if budget > most > 0
    ]


def _some(budgets: list[Costs], chosen: Array) -> str:
    shown = (", ".join(f"{b:g}" for b in np.ravel(each)) for each in np.array(budgets)[chosen])
    return listed(f"({each})" if ", " in each else each for each in shown)


def left_untried(any_family: Family, batch: Transitions) -> list[str]:
    """A warning that names the actions which the logs do not support in most states."""
    rows = batch.take(np.arange(0, len(batch), -(-len(batch) // STATES_CHECKED)))
    if not (family := with_q_values(any_family)) or not family.support:
        return []
    supported = family.support(family.features(rows.observation, rows.step), rows.allowed)
    return unsupported_actions(family.task.actions, supported)


def unsupported_actions(actions: Actions, supported: Array) -> list[str]:
    barred = 1 - supported.mean(axis=0)
    names = [
        f"{actions.label(a)} (in {barred[a]:.0%} of states)"
        for a in np.flatnonzero(barred > MOSTLY).tolist()
    ]
    if not names:
        return []
    return [
        f"The logs rarely or never try these actions where the policy could: {listed(names)}. "
        "The policy does not take them there, and no reward is promised for where they lead."
    ]


def unused_rows(rows: int, actions: int, is_new: bool) -> list[str]:
    """A warning for a table with more rows than its models take."""
    if rows <= (most := MAX_PREDICTIONS // actions):
        return []
    use = "used" if is_new else "learned from, and at most as many are judged by"
    return [
        f"With {actions:,} actions, only a random {most:,} of the {rows:,} rows are {use}. The "
        f"limit is {MAX_PREDICTIONS:,} rows times actions, so fewer actions would use more rows."
    ]


def cannot_vouch(incumbent: Family, setting: int, untried_share: float) -> list[str]:
    """A warning, if the logs show too little of how this setting plays."""
    if not untried_share > MOST_UNCOVERED:
        return []
    return [
        f"The logs cannot vouch for the {incumbent.kind} {incumbent.label(setting)}: too few "
        "logged episodes act as it would, or reach the states that it would, so any figures rest "
        "on a model. Logs that try its actions more often, or a simulator, would change that."
    ]

"""Which settings shape the frontier.

`means` and their standard `errors` are [settings, 1 + costs], or [settings, 2] where a function
looks at one cost. `predicted_cost` is [settings]: the learner's estimate, which may be NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl.deploy.dial import NEGLIGIBLE_COST
from rl.evidence.base import Measured
from rl.ops.bellman import COST, COSTS, REWARD, weights_of
from rl.ops.coverage import Survey
from rl.ops.mixture import upper_hull
from rl.types import Array

# All were set by hand on the built-in tasks.
MOST_CORNERS = 13  # each takes a share of the episodes and of the confidence
MORE_FOR_EACH_COST = 20  # corners, for each cost after the first
PREDICTION_NOISE = 0.003  # a predicted cost counts only beyond this share of its range
HIDDEN_COST_WEIGHT = 6  # and then at so many times its usual multiplier
BUDGETS_IN_A_RANGE = 10  # a wider range must not make a named budget look negligible
BOLDER_SHARES = (0.3, 1)  # of the way from the richest setting to the boldest that may match it


class Chosen(NamedTuple):
    """The settings that a certificate names, and what the evidence found of them."""

    settings: Array
    measured: Measured
    never_costs: Array  # which of them cannot have a cost
    pilot_rewards: Sequence[float | None]  # where one is given, it shapes the dial
    fallbacks: tuple[int, ...]
    tried: Array  # the means of every setting that was tried
    episodes: int
    steps: int


def most_corners(costs: int) -> int:
    """How many settings a certificate for so many costs may bound."""
    return MOST_CORNERS + MORE_FOR_EACH_COST * (costs - 1)


def hull_candidates(survey: Survey, errors: Array) -> Array:
    """The settings on the upper hull, and those within about two standard errors of it."""
    weights = weights_of(survey.multipliers).T
    values = survey.points @ weights
    value_errors = np.sqrt(errors**2 @ weights**2)
    is_near = (values + 2 * value_errors > values.max(axis=0)).any(axis=1)
    return np.union1d(values.argmax(axis=0), np.flatnonzero(is_near))


def negligible_cost(means: Array, least_budget: float) -> float:
    """The saving in one cost that is not worth a fallback which gives up reward, often all."""
    costs = means[upper_hull(means[:, COST], means[:, REWARD]), COST]
    scale = min(np.ptp(costs), BUDGETS_IN_A_RANGE * least_budget)
    return float(NEGLIGIBLE_COST * scale + 1e-9 * abs(costs[0]))


def safest(
    means: Array, errors: Array, unseen: Array, predicted_cost: Array, least_budget: float = np.inf
) -> int:
    """The setting with the least of one cost. Several often show none, and a rare one may hide.

    Among those, reward is weighed against the predicted cost. `unseen` is [settings]: the mean
    cost that each one's episodes could have missed.
    """
    cost = means[:, COST]
    reward = means[:, REWARD]
    is_tied = cost <= cost.min() + negligible_cost(means, least_budget)
    value = reward - errors[:, REWARD]
    is_predicted = np.isfinite(predicted_cost) & is_tied
    if is_predicted.any():
        width = np.nanmax(predicted_cost) - np.nanmin(predicted_cost)
        excess = predicted_cost - predicted_cost[is_predicted].min() - PREDICTION_NOISE * width
        hidden_cost = np.nan_to_num(excess).clip(0, unseen)
        value = value - HIDDEN_COST_WEIGHT * np.ptp(reward) * hidden_cost / (width or np.inf)
    return int(np.lexsort((cost, -value, ~is_tied))[0])


def richest(means: Array) -> int:
    """The setting of most reward and, among those, of least cost."""
    return int(np.lexsort((means[:, COSTS].sum(axis=1), -means[:, REWARD]))[0])


def boldest(means: Array, best: int, predicted_cost: Array) -> int:
    """The setting predicted to spend most, of those that have played just as the `best` has."""
    played_alike = (means == means[best]).all(axis=1)
    alike = np.flatnonzero(played_alike & (predicted_cost >= predicted_cost[best]))
    return int(alike[predicted_cost[alike].argmax()]) if len(alike) else best


def perhaps_richer(means: Array, errors: Array, best: int, predicted_cost: Array) -> Array:
    """Two settings that are predicted to spend far more than the `best`, and may well earn more.

    In a noisy pilot a cheap setting can look richest by chance, and the dial would end there.
    """
    reward = means[:, REWARD]
    is_tied = np.isfinite(predicted_cost) & (reward + 2 * errors[:, REWARD] > reward[best])
    if not is_tied[best]:
        return np.zeros(0, int)
    tied = np.flatnonzero(is_tied)
    extra_cost = predicted_cost[tied] - predicted_cost[best]
    if extra_cost.max() <= predicted_cost[best] - np.nanmin(predicted_cost):
        return np.zeros(0, int)
    return tied[[np.abs(extra_cost - share * extra_cost.max()).argmin() for share in BOLDER_SHARES]]


def fallbacks_among(
    settings: Array, costs: Array, safest_by_cost: Sequence[int]
) -> tuple[int, ...]:
    """Each cost's safest setting, and those that save on some other cost than each of them does.

    `costs` is [settings, costs].
    """
    rows = [settings.tolist().index(setting) for setting in safest_by_cost]
    saves = costs[:, None] < costs[rows]  # [settings, safest, costs]
    is_another_cost = ~np.eye(costs.shape[1], dtype=bool)
    is_between = np.all(np.any(saves & is_another_cost, axis=2), axis=1)
    return tuple(np.union1d(safest_by_cost, settings[is_between]).tolist())

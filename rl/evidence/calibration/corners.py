"""Which settings shape the frontier. `means` and their `errors` hold the reward and each cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl.data.costs import as_costs
from rl.deploy.dial import NEGLIGIBLE_COST, Measurement
from rl.evidence.base import Measured
from rl.ops.bellman import COST, COSTS, REWARD, weights_of
from rl.ops.coverage import Survey
from rl.ops.mixture import upper_hull
from rl.types import Array

# Each certified setting takes a share of the episodes and of the confidence. All set by hand.
MOST_CORNERS, MORE_FOR_EACH_COST = 13, 20
# A predicted cost counts beyond this share of its range, at so many times its usual multiplier.
PREDICTION_NOISE, HIDDEN_COST_WEIGHT = 0.003, 6
BUDGETS_IN_A_RANGE = 10  # a wider range must not make a named budget look negligible


class Chosen(NamedTuple):
    """The settings that a certificate names, and what the evidence found of them."""

    settings: Array
    measured: Measured
    sure: Array  # which of them cannot have a cost
    pilot_rewards: Sequence[float | None]  # where one is given, it shapes the dial
    fallbacks: tuple[int, ...]
    tried: Array  # the means of every setting that was tried
    episodes: int
    steps: int


def measurements(chosen: Chosen) -> tuple[Measurement, ...]:
    found, episodes = chosen.measured, np.broadcast_to(chosen.measured.episodes, len(chosen.sure))
    return tuple(
        Measurement(
            k,
            "",
            float(found.mean[i, REWARD]),
            as_costs(found.mean[i, COSTS]),
            as_costs(found.bound[i]),
            int(episodes[i]),
            chosen.pilot_rewards[i],
            bool(found.trusted[i]),
            sure=bool(chosen.sure[i]),
        )
        for i, k in enumerate(chosen.settings.tolist())
    )


def most_corners(costs: int) -> int:
    return MOST_CORNERS + MORE_FOR_EACH_COST * (costs - 1)


def hull_candidates(survey: Survey, errors: Array) -> Array:
    """The settings on the upper hull, and those within about two standard errors of it."""
    weights = weights_of(survey.multipliers).T
    values, luck = survey.points @ weights, np.sqrt(errors**2 @ weights**2)
    near = (values + 2 * luck > values.max(axis=0)).any(axis=1)
    return np.union1d(values.argmax(axis=0), np.flatnonzero(near))


def negligible_cost(means: Array, least_budget: float) -> float:
    """The saving in one cost that is not worth a fallback which gives up reward, often all."""
    costs = means[upper_hull(means[:, COST], means[:, REWARD]), COST]
    scale = min(np.ptp(costs), BUDGETS_IN_A_RANGE * least_budget)
    return float(NEGLIGIBLE_COST * scale + 1e-9 * abs(costs[0]))


def safest(
    means: Array, errors: Array, unseen: Array, predicted_cost: Array, least_budget: float = np.inf
) -> int:
    """The setting with the least of one cost. Several often show none, and a rare one may hide.

    Among those, reward is weighed against the learners' predictions of the cost, which may be NaN.
    `unseen` is the mean cost that each setting's episodes could have missed.
    """
    cost, reward = means[:, COST], means[:, REWARD]
    tied, worth = (
        cost <= cost.min() + negligible_cost(means, least_budget),
        reward - errors[:, REWARD],
    )
    if (known := np.isfinite(predicted_cost) & tied).any():
        width = np.nanmax(predicted_cost) - np.nanmin(predicted_cost)
        excess = predicted_cost - predicted_cost[known].min() - PREDICTION_NOISE * width
        hidden = np.nan_to_num(excess).clip(0, unseen)
        worth = worth - HIDDEN_COST_WEIGHT * np.ptp(reward) * hidden / (width or np.inf)
    return int(np.lexsort((cost, -worth, ~tied))[0])


def richest(means: Array) -> int:
    """The setting of most reward and, among those, of least cost."""
    return int(np.lexsort((means[:, COSTS].sum(axis=1), -means[:, REWARD]))[0])


def boldest(means: Array, best: int, predicted_cost: Array) -> int:
    """The setting predicted to spend most, of those that have played just as the `best` has."""
    (alike,) = np.nonzero(
        (means == means[best]).all(axis=1) & (predicted_cost >= predicted_cost[best])
    )
    return int(alike[predicted_cost[alike].argmax()]) if len(alike) else best


def perhaps_richer(means: Array, errors: Array, best: int, predicted_cost: Array) -> Array:
    """Two settings that are predicted to spend far more than the `best`, and may well earn more.

    In a noisy pilot a cheap setting can look richest by luck, and the dial would end there.
    """
    reward = means[:, REWARD]
    tied = np.isfinite(predicted_cost) & (reward + 2 * errors[:, REWARD] > reward[best])
    if not tied[best]:
        return np.zeros(0, int)
    own, (among,) = predicted_cost[best], np.nonzero(tied)
    more = predicted_cost[among].max() - own
    if more <= own - np.nanmin(predicted_cost):
        return np.zeros(0, int)
    return among[
        [np.abs(predicted_cost[among] - own - share * more).argmin() for share in (0.3, 1)]
    ]


def fallbacks_among(
    settings: Array, costs: Array, safest_by_cost: Sequence[int]
) -> tuple[int, ...]:
    """Each cost's safest setting, and those that save on some other cost than each of them does."""
    saves = costs[:, None] < costs[[settings.tolist().index(k) for k in safest_by_cost]]
    between = (saves & ~np.eye(costs.shape[1], dtype=bool)).max(axis=2).min(axis=1)
    return tuple(np.union1d(safest_by_cost, settings[between]).tolist())

"""Which settings shape the frontier. `means` and their `errors` hold the reward and each cost."""

import numpy as np

from rl.evaluation.certificate.sample_sizes import Allowance
from rl.ops.bellman import COST, REWARD, weights_of
from rl.ops.coverage import Survey
from rl.ops.mixture import upper_hull
from rl.policy.dial import NEGLIGIBLE_COST
from rl.types import Array

# Each certified setting takes a share of the episodes and of the risk. These were set by hand.
MAX_CERTIFIED_SETTINGS, MORE_FOR_EACH_COST = 12, 20
NEGLIGIBLE_AREA = 0.0003  # a corner that adds less of the frontier's area is not worth certifying
# A predicted cost counts beyond this share of its range, at so many times its usual price.
PREDICTION_NOISE, HIDDEN_COST_PRICE = 0.003, 6


def most_corners(costs: int, allowance: Allowance, episode_steps: float) -> int:
    """A small allowance cannot bound many corners well."""
    episodes = 1 / allowance.share(1, episode_steps)
    most = MAX_CERTIFIED_SETTINGS + MORE_FOR_EACH_COST * (costs - 1)
    return int(np.clip(episodes**0.5 / 6, costs + 2, most))


def hull_candidates(means: Array, errors: Array) -> Array:
    """The settings on the upper hull, and those within about two standard errors of it."""
    if means.shape[1] > 2:
        weights = weights_of(Survey.of(means).prices).T
        values, luck = means @ weights, np.sqrt(errors**2 @ weights**2)
        return np.flatnonzero((values + 2 * luck >= values.max(axis=0)).any(axis=1))
    corners = upper_hull(means[:, COST], means[:, REWARD])
    lucky = means[:, :2] + 2**0.5 * errors * (1, -1)
    lucky[:, COST] = lucky[:, COST].clip(0 if means[:, COST].min() >= 0 else -np.inf)
    to_beat = np.interp(lucky[:, COST], means[corners, COST], means[corners, REWARD], left=-np.inf)
    return np.union1d(corners, np.flatnonzero(lucky[:, REWARD] > to_beat))


def negligible_cost(means: Array) -> float:
    """A saving below this is not worth a fallback that gives up reward, often all of it."""
    costs = means[upper_hull(means[:, COST], means[:, REWARD]), COST]
    return float(NEGLIGIBLE_COST * np.ptp(costs) + 1e-9 * abs(costs[0]))


def safest(means: Array, errors: Array, unseen: Array, predicted_cost: Array) -> int:
    """The setting of least cost. Several often show no cost at all, and a rare one may be hiding.

    Among those, reward is weighed against the learners' predictions of the cost, which may be NaN.
    `unseen` is the mean cost that each setting's episodes could have missed.
    """
    cost, reward = means[:, COST], means[:, REWARD]
    tied, worth = cost <= cost.min() + negligible_cost(means), reward - errors[:, REWARD]
    if (known := np.isfinite(predicted_cost) & tied).any():
        width = np.nanmax(predicted_cost) - np.nanmin(predicted_cost)
        excess = predicted_cost - predicted_cost[known].min() - PREDICTION_NOISE * width
        hidden = np.nan_to_num(excess).clip(0, unseen)
        worth = worth - HIDDEN_COST_PRICE * np.ptp(reward) * hidden / (width or np.inf)
    return int(np.lexsort((cost, -worth, ~tied))[0])


def significant_corners(means: Array, fallback: int, limit: int = MAX_CERTIFIED_SETTINGS) -> Array:
    """The fallback and the hull's corners that matter, by rising cost."""
    cost, reward = means[:, COST], means[:, REWARD]
    corners = np.union1d(upper_hull(cost, reward), [fallback])
    corners = corners[np.argsort(cost[corners], kind="stable")]
    area = np.ptp(cost[corners]) * np.ptp(reward[corners])
    while len(corners) > 2:
        dx, dy = np.diff(cost[corners]), np.diff(reward[corners])
        adds = np.where(
            corners[1:-1] == fallback, np.inf, (dy[:-1] * dx[1:] - dy[1:] * dx[:-1]) / 2
        )
        if len(corners) <= limit and adds.min() > NEGLIGIBLE_AREA * area:
            break
        corners = np.delete(corners, 1 + adds.argmin())
    return corners


def boldest(means: Array, best: int, predicted_cost: Array) -> int:
    """Of the settings that have played just as the best has, the one predicted to spend most."""
    (alike,) = np.nonzero(
        (means[:, :2] == means[best, :2]).all(axis=1) & (predicted_cost >= predicted_cost[best])
    )
    return int(alike[predicted_cost[alike].argmax()]) if len(alike) else best

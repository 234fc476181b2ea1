"""Which settings shape the frontier. `means` and their `errors` are [settings, 2]."""

import numpy as np

from rl.ops.bellman import COST, REWARD
from rl.ops.mixture import upper_hull
from rl.types import Array

# Each certified setting takes a share of the episodes and of the risk. Both were set by hand.
MAX_CERTIFIED_SETTINGS = 8
NEGLIGIBLE_AREA = 0.001  # a corner that adds less of the frontier's area is not worth certifying


def hull_candidates(means: Array, errors: Array) -> Array:
    """The settings on the upper hull, and those within about two standard errors of it."""
    corners = upper_hull(means[:, COST], means[:, REWARD])
    lucky = means + 2**0.5 * errors * (1, -1)
    to_beat = np.interp(lucky[:, COST], means[corners, COST], means[corners, REWARD], left=-np.inf)
    return np.union1d(corners, np.flatnonzero(lucky[:, REWARD] > to_beat))


def best_of_the_safest(means: Array, errors: Array) -> int:
    """The most rewarding setting whose cost cannot be told from the least."""
    cost, error = means[:, COST], errors[:, COST]
    safest = cost.argmin()
    looks_safest = cost - cost[safest] <= 1.5 * np.hypot(error, error[safest])
    return int(np.where(looks_safest, means[:, REWARD], -np.inf).argmax())


def significant_corners(means: Array, fallback: int) -> Array:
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
        if len(corners) <= MAX_CERTIFIED_SETTINGS and adds.min() > NEGLIGIBLE_AREA * area:
            break
        corners = np.delete(corners, 1 + adds.argmin())
    return corners

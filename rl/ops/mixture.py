"""The greedy mixture: the most reward that a mix of two points can buy within a budget.

The kernels are imported where they are used, since numba is slow to import and planning never
runs them.
"""

import numpy as np
from numpy.typing import ArrayLike

from rl.ops.threads import by_rows
from rl.types import Array


def greedy_mixture(
    cost: ArrayLike, reward: ArrayLike, budget: ArrayLike
) -> tuple[Array, Array, Array]:
    """Pick, in each row, the best mixture of at most two points that is within the budget.

    `cost` and `reward` are [n, m] and `budget` is [n]. Returns the column indices `low` and
    `high` and the probability `p_high` of playing `high`, each [n]. Among mixtures of equal
    reward it picks the cheapest. Where none is within the budget it picks the cheapest point,
    and among those the best. A single point comes back as `low == high` with `p_high == 0`.
    """
    costs, rewards = _floats(cost), _floats(reward)
    budgets = np.asarray(budget, dtype=np.float64)
    if costs.ndim != 2 or costs.shape != rewards.shape or costs.shape[1] == 0:
        raise ValueError(
            f"cost and reward must both be [n, m], m >= 1, not {costs.shape} and {rewards.shape}"
        )
    if budgets.shape != (len(costs),):
        raise ValueError(f"budget must be [{len(costs)}], one per row, not {list(budgets.shape)}")
    if np.isnan(budgets).any():
        raise ValueError("budget holds NaN")
    from rl.ops import kernels

    n = len(costs)
    (low, high), p_high, finite = np.empty((2, n), np.int64), np.empty(n), np.empty(n, bool)
    by_rows(
        kernels.mixtures, costs, rewards, np.ascontiguousarray(budgets), low, high, p_high, finite
    )
    if not finite.all():
        raise ValueError("cost and reward must be finite, but hold NaN or infinity")
    return low, high, p_high


def drawn(probabilities: Array, uniform: Array) -> Array:
    """A column for each row of probabilities. One whose probability is 0 is never drawn."""
    reached = probabilities.cumsum(axis=1)
    return (reached <= uniform[:, None] * reached[:, -1:]).sum(axis=1)


def upper_hull(cost: Array, reward: Array) -> Array:
    """Indices of the points that some budget's greedy mixture uses, by rising cost."""
    corners: list[int] = []
    for j in np.lexsort((-reward, cost)):
        if corners and reward[j] <= reward[corners[-1]]:
            continue
        while len(corners) > 1:
            a, b = corners[-2:]
            if (reward[b] - reward[a]) * (cost[j] - cost[a]) > (reward[j] - reward[a]) * (
                cost[b] - cost[a]
            ):
                break
            corners.pop()
        corners.append(int(j))
    return np.array(corners)


def _floats(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)

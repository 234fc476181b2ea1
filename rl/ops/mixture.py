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
    low, high, p_high, finite = _mixtures(costs, rewards, budgets)
    if not finite.all():
        raise ValueError("cost and reward must be finite, but hold NaN or infinity")
    return low, high, p_high


def best_mixture(cost: Array, reward: Array, budget: Array) -> tuple[Array, Array, Array]:
    """`greedy_mixture` on trusted arrays, in which an infinite cost marks an absent point."""
    return _mixtures(cost, reward, budget)[:3]


def _mixtures(cost: Array, reward: Array, budget: Array) -> tuple[Array, Array, Array, Array]:
    from rl.ops import kernels

    n = len(cost)
    found = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n), np.empty(n, bool)
    by_rows(kernels.mixtures, cost, reward, np.ascontiguousarray(budget, np.float64), *found)
    return found


def mixture_values(cost: Array, reward: Array, budgets: Array) -> Array:
    """The greedy mixture's (reward, cost), [n, k, 2], at each row's rising budgets, [n, k]."""
    from rl.ops import kernels

    values = np.empty((*budgets.shape, 2), cost.dtype)
    by_rows(kernels.mixture_values, cost, reward, budgets, values)
    return values


def drawn(chances: Array, uniform: Array) -> Array:
    """A column for each row of chances. One whose chance is 0 is never drawn."""
    reached = chances.cumsum(axis=1)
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

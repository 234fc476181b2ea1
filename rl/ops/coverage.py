"""Choosing a few points whose mixtures do nearly as well as all.

`points` is [m, 1 + costs]. The few are a convex coverage set, as in multi-objective learning.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.ops.linear_program import ParametricProgram, Solution, in_units, undominated
from rl.types import Array

# These were set by hand on the built-in tasks, to take a fraction of a second.
BUDGETS, MULTIPLIERS_BY_SQUARED_COSTS, MOST_MULTIPLIERS = 200, 300, 1200
HIGHEST_MULTIPLIER = 30  # in units of the ranges; it is also the loss for missing a budget
NAMED_BUDGETS, BELOW_NAMED = 195, (0.02, 0.08)  # the least share below, and the mean of the rest
NONE = np.zeros(0, int)


@dataclass(frozen=True)
class Survey:
    """The best mixtures of some points at budgets spread over all that they can meet."""

    points: Array
    budgets: Array
    solution: Solution
    multipliers: Array  # the shadow prices there, and many more around them

    @classmethod
    def of(cls, points: Array, seed: int = 0, named: Array = NONE) -> Self:
        """With [n, costs] `named` budgets, most lie just below those, as margins will put them."""
        rng, costs = np.random.default_rng(seed), points.shape[1] - 1
        unit = in_units(points[undominated(points)])[2]
        count = min(MULTIPLIERS_BY_SQUARED_COSTS * costs**2, MOST_MULTIPLIERS)
        anywhere = rng.dirichlet(np.full(1 + costs, 0.6), count) / unit
        anywhere = anywhere[:, 1:] / (anywhere[:, :1] + 1 / HIGHEST_MULTIPLIER / unit[0])
        best = points[np.unique((points[:, :1] - points[:, 1:] @ anywhere.T).argmax(axis=0)), 1:]
        # Some lie among the points, so that a narrow region of budgets is never missed.
        among = rng.dirichlet(np.full(len(best), 2 / len(best)), BUDGETS // 5) @ best
        budgets = np.vstack([among, rng.uniform(best.min(0), best.max(0), (4 * BUDGETS, costs))])
        if len(named):
            own = np.resize(named, (NAMED_BUDGETS, costs))
            own = own - np.abs(own) * (BELOW_NAMED[0] + rng.exponential(BELOW_NAMED[1], own.shape))
            budgets = np.vstack([own.clip(best.min(0), best.max(0)), budgets[len(among) :]])
        solution = ParametricProgram.of(points, HIGHEST_MULTIPLIER).solve(budgets)
        missed = solution.excess.any(axis=1)
        kept = np.argsort(missed, kind="stable")[: min(BUDGETS, max(len(among), (~missed).sum()))]
        solution = Solution(*(each[kept] for each in solution))
        near = rng.choice(solution.shadow_prices, count) * rng.lognormal(0, 0.4, (count, costs))
        return cls(points, budgets[kept], solution, np.vstack([near, anywhere[: count // 3]]))

    def removals(self, needed: Array) -> tuple[Array, Array]:
        """The points from the first to drop to the last, and the mean reward lost before each.

        A budget's value is the least, over multipliers, of the best penalised value plus the
        budget's worth. The `needed` points are never dropped.
        """
        worth = self.points[:, :1] - self.points[:, 1:] @ self.multipliers.T
        level, without = worth.max(axis=0), np.zeros((len(worth), len(self.budgets)), np.float32)
        slack = level[:, None] + self.multipliers @ self.budgets.T
        slack, regret = (slack - slack.min(axis=0)).astype(np.float32), level - worth
        left = np.union1d(regret.argmin(axis=0), needed)
        order = np.setdiff1d(np.arange(len(worth)), left).tolist()
        losses, lost = [0.0] * (len(order) + 1), np.zeros(len(self.budgets), np.float32)
        best, second = np.zeros((2, len(self.multipliers)), int)
        falls, stale = np.empty_like(slack), np.arange(len(self.multipliers))
        while len(left) > 1 and len(spare := np.setdiff1d(left, needed)):
            # Only the multipliers at which the last point to go was among the best two are stale.
            ranked = np.argpartition(regret[left][:, stale], 1, axis=0)
            best[stale], second[stale] = left[ranked[:2]]
            falls[stale] = regret[second[stale], stale, None] - slack[stale]
            for k in np.unique(best[stale]):
                without[k] = falls[best == k].max(axis=0)
            gone = spare[np.maximum(without[spare], lost).mean(axis=1).argmin()]
            lost = np.maximum(lost, without[gone])
            order.append(int(gone))
            losses.append(float(lost.mean()))
            left, stale = left[left != gone], np.flatnonzero((best == gone) | (second == gone))
        return np.array([*order, *left]), np.array(losses)

    def covering(self, limit: int, margins: Array | float = 0.0, needed: Array = NONE) -> Array:
        """Up to `limit` of the points, among which are the `needed` ones.

        With `margins`, each cost of n points is √n times so much too high, so fewer may be best.
        """
        order, losses = self.removals(needed)
        count, slopes = len(order) - np.arange(len(losses)), self.solution.shadow_prices.mean(0)
        losses = losses + np.sum(slopes * margins) * count**0.5
        losses += 1e-5 * np.ptp(self.points[:, 0]) * count
        best = count[::-1][np.where(count <= limit, losses, np.inf)[::-1].argmin()]
        return np.sort(order[-best:])


def coverage_set(
    points: Array, limit: int, margins: Array | float = 0.0, needed: Array = NONE
) -> Array:
    return Survey.of(points).covering(limit, margins, needed)


def spread_multipliers(usual: Array, count: int, reach: float) -> Array:
    """[count, costs]: each cost alone at `reach` times `usual`, and others on a log scale."""
    rng, evenly = np.random.default_rng(0), np.linspace(-1, 1, max(0, count - len(usual)))
    inner = reach ** np.column_stack([rng.permutation(evenly) ** 3 for _ in usual])
    inner *= rng.uniform(0.3, 1.5, inner.shape) * (rng.random(inner.shape) > 0.15)
    return usual * np.vstack([reach * np.eye(len(usual)), inner])[:count]


def multipliers_between(points: Array, count: int) -> Array:
    """The shadow prices at budgets spread among these points, where a better one may be found."""
    slopes = Survey.of(points, seed=len(points)).solution.shadow_prices
    return slopes[np.sort(np.unique(slopes, axis=0, return_index=True)[1])[:count]]

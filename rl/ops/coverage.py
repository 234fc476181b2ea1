"""Choosing a few points whose mixtures do nearly as well as all, where there are several costs.

`points` is [m, 1 + costs]. The few are a convex coverage set, as in multi-objective learning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.ops.linear_program import ParametricProgram, Solution, in_units
from rl.types import Array

# These were set by hand on the built-in tasks, to take a fraction of a second.
BUDGETS, PRICES, REFINEMENTS = 200, 1200, 4
HIGHEST_PRICE = 30  # in units of the ranges; it is also the loss for missing a budget


@dataclass(frozen=True)
class Survey:
    """The best mixtures of some points at budgets spread over all that they can meet."""

    points: Array
    budgets: Array
    solution: Solution
    prices: Array  # the shadow prices there, and many more around them

    @classmethod
    def of(cls, points: Array, seed: int = 0) -> Self:
        rng, costs = np.random.default_rng(seed), points.shape[1] - 1
        unit = in_units(points)[2]
        anywhere = rng.dirichlet(np.full(1 + costs, 0.6), PRICES) / unit
        anywhere = anywhere[:, 1:] / (anywhere[:, :1] + 1 / HIGHEST_PRICE / unit[0])
        best = points[np.unique((points[:, :1] - points[:, 1:] @ anywhere.T).argmax(axis=0)), 1:]
        # Some lie among the points, so that a narrow region of budgets is never missed.
        among = rng.dirichlet(np.full(len(best), 2 / len(best)), BUDGETS // 5) @ best
        budgets = np.vstack([among, rng.uniform(best.min(0), best.max(0), (4 * BUDGETS, costs))])
        solution = ParametricProgram.of(points, HIGHEST_PRICE).solve(budgets)
        missed = solution.excess.any(axis=1)
        kept = np.argsort(missed, kind="stable")[: min(BUDGETS, max(len(among), (~missed).sum()))]
        solution = Solution(*(each[kept] for each in solution))
        near = rng.choice(solution.prices, PRICES) * rng.lognormal(0, 0.4, (PRICES, costs))
        return cls(points, budgets[kept], solution, np.vstack([near, anywhere[: PRICES // 3]]))

    def removals(self) -> tuple[Array, Array]:
        """The points from the first to drop to the last, and the mean reward lost before each.

        A budget's value is the least, over prices, of the best penalised value plus its price.
        """
        worth = self.points[:, :1] - self.points[:, 1:] @ self.prices.T
        level, without = worth.max(axis=0), np.zeros((len(worth), len(self.budgets)), np.float32)
        slack = level[:, None] + self.prices @ self.budgets.T
        slack, regret = (slack - slack.min(axis=0)).astype(np.float32), level - worth
        left = np.unique(regret.argmin(axis=0))
        order = np.setdiff1d(np.arange(len(worth)), left).tolist()
        losses, lost = [0.0] * (len(order) + 1), np.zeros(len(self.budgets), np.float32)
        best, second = np.zeros((2, len(self.prices)), int)
        falls, stale = np.empty_like(slack), np.arange(len(self.prices))
        while len(left) > 1:
            # Only the prices at which the last point to go was among the best two have changed.
            best[stale], second[stale] = left[
                np.argpartition(regret[left][:, stale], 1, axis=0)[:2]
            ]
            falls[stale] = regret[second[stale], stale, None] - slack[stale]
            touched = np.unique(best[stale])
            without[touched] = [falls[best == k].max(axis=0) for k in touched]
            least = np.maximum(without[left], lost).mean(axis=1).argmin()
            lost = np.maximum(lost, without[gone := left[least]])
            order.append(int(gone))
            losses.append(float(lost.mean()))
            left, stale = np.delete(left, least), np.flatnonzero((best == gone) | (second == gone))
        return np.array([*order, *left]), np.array(losses)


def coverage_set(points: Array, limit: int, margins: Array | float = 0.0) -> Array:
    """Up to `limit` of the points.

    With `margins`, each cost of n points counts as √n times as much too high, so fewer may be best.
    """
    survey, count = Survey.of(points), np.arange(len(points), 0, -1)
    order, losses = survey.removals()
    losses = losses + np.sum(survey.solution.prices.mean(axis=0) * margins) * count**0.5
    losses += 1e-5 * np.ptp(points[:, 0]) * count
    best = count[::-1][np.where(count <= limit, losses, np.inf)[::-1].argmin()]
    return np.sort(order[-best:])


def spread_prices(usual: Array, count: int, reach: float) -> Array:
    """[count, costs]: none, each cost alone at `reach` times `usual`, and others on a log scale."""
    rng, costs = np.random.default_rng(0), len(usual)
    evenly = np.linspace(-1, 1, max(0, count - costs - 2))
    inner = reach ** np.column_stack([rng.permutation(evenly) ** 3 for _ in usual])
    inner *= rng.uniform(0.3, 1.5, inner.shape) * (rng.random(inner.shape) > 0.15)
    ends = np.zeros(costs), *np.diag(np.full(costs, reach)), np.full(costs, reach)
    return usual * np.vstack([*ends, inner])[:count]


def prices_between(points: Array, count: int) -> Array:
    """The shadow prices at budgets spread among these points, where a better one may be found."""
    prices = Survey.of(points, seed=len(points)).solution.prices
    return prices[np.sort(np.unique(prices, axis=0, return_index=True)[1])[:count]]


def covering_prices(best_at: Callable[[Array], Array], usual: Array, limit: int) -> Array:
    """Up to `limit` vectors of prices whose best points cover the frontier.

    As in optimistic linear support (Roijers et al., 2015), new prices are tried between the points.
    """
    prices = spread_prices(usual, max(limit // 2, len(usual) + 2), 100)
    points = np.array([best_at(each) for each in prices])
    for _ in range(REFINEMENTS):
        new = prices_between(points, limit)
        prices, points = np.vstack([prices, new]), np.vstack([points, *map(best_at, new)])
    ends = np.arange(len(usual) + 2)  # budgets beyond the surveyed ones need these
    return prices[np.union1d(ends, coverage_set(points, max(1, limit - len(ends))))]

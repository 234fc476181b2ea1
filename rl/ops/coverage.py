"""Choosing a few points that are nearly the best under any prices, where there are several costs.

`points` is [m, 1 + costs]. The few are a convex coverage set, as in multi-objective learning.
"""

from collections.abc import Callable

import numpy as np

from rl.ops.linear_program import ParametricProgram, in_units
from rl.types import Array

DIRECTIONS = 4000
LEAST_REWARD_WEIGHT = 0.005  # so that of two points that cost alike, the one that earns more wins
REFINEMENTS = 3


def directions(points: Array) -> Array:
    """[n, 1 + costs]: weights for the reward and against each cost, spread over all trade-offs.

    They are scaled to the range of the best points, so that a weighted value spans about 1.
    """
    shares = np.random.default_rng(0).dirichlet(np.full(points.shape[1], 0.6), DIRECTIONS)
    shares[:, 0] += LEAST_REWARD_WEIGHT
    shares[:, 1:] *= -1
    rough = in_units(points)[2]
    best = np.unique((points @ (shares / rough).T).argmax(axis=0))
    return shares / np.maximum(np.ptp(points[best], axis=0), 0.01 * rough)


def coverage_set(points: Array, limit: int, tolerance: float) -> Array:
    """Greedily, until there are `limit` or no direction loses more than `tolerance`."""
    values = points @ directions(points).T
    regrets = values.max(axis=0) - values
    chosen = [int(regrets.mean(axis=1).argmin())]
    left = regrets[chosen[0]]
    while len(chosen) < limit and left.max() > tolerance:
        chosen.append(int(np.minimum(regrets, left).mean(axis=1).argmin()))
        left = np.minimum(left, regrets[chosen[-1]])
    return np.sort(chosen)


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
    rng, best = np.random.default_rng(len(points)), points[coverage_set(points, 200, 1e-4)]
    weights = rng.dirichlet(np.full(len(best), 2.5 / len(best)), 20 * count)
    prices = ParametricProgram.of(best, penalty=300).solve(weights @ best[:, 1:]).prices
    return prices[np.sort(np.unique(prices, axis=0, return_index=True)[1])[:count]]


def covering_prices(best_at: Callable[[Array], Array], usual: Array, limit: int) -> Array:
    """Up to `limit` vectors of prices whose best points cover the frontier.

    As in optimistic linear support (Roijers et al., 2015), new prices are tried between the points.
    """
    prices = spread_prices(usual, limit, 100)
    points = np.array([best_at(each) for each in prices])
    for _ in range(REFINEMENTS):
        new = prices_between(points, limit)
        prices, points = np.vstack([prices, new]), np.vstack([points, *map(best_at, new)])
    return prices[coverage_set(points, limit, 1e-4)]

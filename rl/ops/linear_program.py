"""The best mixture of some points within a budget for each of several costs.

    maximise   weights @ reward - penalty * sum(excess)
    such that  weights @ costs <= budget + excess,  sum(weights) = 1,  weights >= 0,  excess >= 0

`points` is [m, 1 + costs]: a reward, and then each cost. The penalty is so high that there is an
excess only where no mixture keeps to the budget, and it then shows which costs are in the way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.types import Array

PENALTY = 1e4  # with the reward and each cost in units of their range
TIE_BREAK, TOLERANCE = 1e-7, 1e-9
FLOATS_AT_ONCE, MAX_ROUNDS = 2**22, 300


class Solution(NamedTuple):
    """For many budgets, each field has a row for each."""

    weights: Array
    prices: Array  # the shadow prices: the reward that one more unit of each budget would buy
    excess: Array


def in_units(points: Array) -> tuple[Array, Array, Array]:
    """The points from 0 to 1 along each axis, with the origin and the unit of each."""
    low, spread, size = points.min(axis=0), np.ptp(points, axis=0), np.abs(points).max(axis=0)
    unit = np.where(spread > 1e-6 * size, spread, np.where(size > 0, size, 1))
    return (points - low) / unit, low, unit


def best_within(points: Array, budget: Array, penalty: float = PENALTY) -> Solution:
    """For one budget."""
    from scipy.optimize import linprog  # it is slow to import

    (scaled, low, unit), count = in_units(points), len(budget)
    found = linprog(
        np.append(-scaled[:, 0], np.full(count, penalty)),
        A_ub=np.hstack([scaled[:, 1:].T, -np.eye(count)]),
        b_ub=np.clip((budget - low[1:]) / unit[1:], -10, 2),
        A_eq=[np.append(np.ones(len(points)), np.zeros(count))],
        b_eq=[1],
    )
    weights, excess = np.split(found.x.clip(0), [len(points)])
    prices = -found.ineqlin.marginals * unit[0] / unit[1:]
    return Solution(weights, prices.clip(0), excess * (excess > 1e-7) * unit[1:])


def generate_columns(
    best_at: Callable[[Array], Array], known: dict[tuple[float, ...], Array], budget: Array
) -> Solution:
    """The best mixture of all the points that `best_at` can give, by column generation.

    `best_at` gives the point of greatest reward - prices @ costs. `known` holds at least one, by
    its prices, and gains those that were needed. The weights are for its points.
    """
    for _ in range(MAX_ROUNDS):
        points = np.array(list(known.values()))
        found = best_within(points, budget)
        worth, new = np.append(1, -found.prices), best_at(found.prices)
        enough = 1e-7 * np.ptp(points, axis=0) @ np.abs(worth) + 1e-12 * abs(new @ worth)
        if new @ worth <= (points @ worth).max() + enough or tuple(found.prices) in known:
            return found
        known[tuple(found.prices)] = new
    return best_within(np.array(list(known.values())), budget)


@dataclass(frozen=True)
class ParametricProgram:
    """The same program, solved beforehand for every budget.

    Each optimal basis serves a region of budgets, in which its variables are affine in the budget.
    So a budget's solution is that of the basis whose variables are all at least 0.
    """

    points: Array
    low: Array  # budgets are clipped to this range, beyond which nothing changes
    high: Array
    bases: Array  # [bases, costs + 1]: numbers of points, then of slacks, then of excesses
    maps: Array  # [costs + 1, variables, bases]: from (budget, 1) to each basis's variables
    prices: Array  # [bases, costs]

    @classmethod
    def of(cls, points: Array, penalty: float = PENALTY) -> "ParametricProgram":
        (scaled, low, unit), (m, n) = in_units(points), points.shape
        slacks = np.eye(n, n - 1)
        columns = np.hstack([np.vstack([scaled[:, 1:].T, np.ones(m)]), slacks, -slacks])
        # Of equal rewards the cheaper wins, and a little noise leaves no ties at all.
        gains = np.concatenate([scaled[:, 0], np.full(n - 1, TIE_BREAK), np.full(n - 1, -penalty)])
        gains += 0.1 * TIE_BREAK * np.random.default_rng(0).random(len(gains))
        richest = int((gains[:m] - scaled[:, 1:] @ gains[m : m + n - 1]).argmax())
        bases = _optimal_bases(columns, gains, (richest, *range(m, m + n - 1)))
        inverses = np.linalg.inv(columns[:, bases].swapaxes(0, 1))
        duals = np.einsum("bv,bvr->br", gains[bases], inverses)[:, :-1]
        scaling = np.diag(np.append(1 / unit[1:], 1))
        scaling[:-1, -1] = -low[1:] / unit[1:]
        prices = np.where(duals > 10 * TIE_BREAK, duals, 0) * unit[0] / unit[1:]
        ends = low[1:] - 10 * unit[1:], low[1:] + 2 * unit[1:]
        return cls(points, *ends, bases, (inverses @ scaling).T.copy(), prices)

    def solve(self, budgets: Array) -> Solution:
        """`budgets` is [n, costs]."""
        if len(budgets) > (most := max(1, FLOATS_AT_ONCE // self.maps[0].size)):
            parts = (self.solve(budgets[at : at + most]) for at in range(0, len(budgets), most))
            return Solution(*map(np.concatenate, zip(*parts, strict=True)))
        clipped, rows = (
            np.minimum(np.maximum(budgets, self.low), self.high),
            np.arange(len(budgets)),
        )
        variables = clipped @ self.maps[:-1].reshape(len(self.low), -1)
        variables = variables.reshape(len(rows), *self.maps.shape[1:]) + self.maps[-1]
        basis = variables.min(axis=1).argmax(axis=1)
        every = np.zeros((len(rows), len(self.points) + 2 * len(self.low)))
        every[rows[:, None], self.bases[basis]] = variables[rows, :, basis]
        weights = every[:, : len(self.points)]
        weights[weights < TOLERANCE] = 0
        weights /= weights.sum(axis=1, keepdims=True)
        # It is worked out from the weights, so that no rounding above can hide an excess.
        excess = weights @ self.points[:, 1:] - clipped
        return Solution(weights, self.prices[basis], excess * (excess > self.rounding))

    @property
    def rounding(self) -> Array:
        """The excess that counts as none."""
        return TOLERANCE * (self.high - self.low)


def _optimal_bases(columns: Array, gains: Array, first: tuple[int, ...]) -> Array:
    """Every basis that dual simplex pivots lead to, from one that is optimal for some budget."""
    found, new = {first}, {first}
    while new:
        bases = np.array(sorted(new))
        tableau = np.linalg.solve(columns[:, bases].swapaxes(0, 1), columns[None])
        losses = (np.einsum("bv,bvc->bc", gains[bases], tableau) - gains).clip(0)
        usable = tableau < -1e-8
        ratios = np.where(usable, losses[:, None] / np.where(usable, -tableau, 1), np.inf)
        basis, leaving = np.nonzero(usable.any(axis=2))
        neighbours = bases[basis]
        neighbours[np.arange(len(basis)), leaving] = ratios.argmin(axis=2)[basis, leaving]
        new = set(map(tuple, np.sort(neighbours, axis=1).tolist())) - found
        found |= new
    return np.array(sorted(found))

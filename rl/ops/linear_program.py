"""The best mixture of some points within a budget for each cost, by the dual simplex method.

    maximise   weights @ reward - penalty * sum(excess)
    such that  weights @ costs <= budget + excess,  sum(weights) = 1,  weights >= 0,  excess >= 0

`points` is [m, 1 + costs]: a reward, and then each cost. The penalty is so high that there is an
excess only where no mixture keeps to the budget, and it then shows which costs are in the way.
The variables are numbered: the weights, then a slack for each cost, then the excesses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rl.types import Array

PENALTY = 1e6  # with the reward and each cost in units of their range
TIE_BREAK, TOLERANCE = 1e-7, 1e-9
FLOATS_AT_ONCE, MAX_ROUNDS = 2**22, 300


class Solution(NamedTuple):
    """A best mixture. For many budgets, each field has a row for each."""

    weights: Array
    shadow_prices: Array  # the reward that one more unit of each budget would buy
    excess: Array


def in_units(points: Array) -> tuple[Array, Array, Array]:
    """The points from 0 to 1 along each axis, with the origin and the unit of each."""
    low, high = points.min(axis=-2), points.max(axis=-2)
    size = np.maximum(np.abs(low), np.abs(high))
    unit = np.where(high - low > 1e-6 * size, high - low, np.where(size > 0, size, 1))
    return (points - low[..., None, :]) / unit[..., None, :], low, unit


def undominated(points: Array) -> Array:
    """Which points no other matches in the reward and in every cost. Of equal ones, the first."""
    losses = np.column_stack([-points[:, 0], points[:, 1:]])
    matches = (losses[:, None] <= losses).all(axis=2)
    return ~(matches & (~matches.T | np.tri(len(points), k=-1, dtype=bool).T)).any(axis=0)


def best_mixtures(points: Array, budgets: Array) -> Solution:
    """A program for each row of [n, m, 1 + costs] points. One that is not finite is left out."""
    rows, present = np.arange(len(points))[:, None], np.isfinite(points).min(axis=2, keepdims=True)
    stand_in = present.argmax(axis=1)
    points = np.where(present, points, points[rows, stand_in]).astype(float)
    (scaled, low, unit), m = in_units(points), points.shape[1]
    columns, gains, bases = _standard_form(scaled, PENALTY)
    wanted = np.column_stack([((budgets - low[:, 1:]) / unit[:, 1:]).clip(-10, 2), rows * 0 + 1])
    for _ in range(MAX_ROUNDS):
        inverses = np.linalg.inv(columns[rows, :, bases].swapaxes(1, 2))
        variables = (inverses @ wanted[..., None])[..., 0]
        entering, leaving = _entering(inverses @ columns, gains, bases), variables.argmin(axis=1)
        entering = entering[rows[:, 0], leaving]
        if not (on := (variables.min(axis=1) < -TOLERANCE) & (entering >= 0)).any():
            break
        bases[on, leaving[on]] = entering[on]
    every = np.zeros(gains.shape)
    every[rows, bases] = variables * (variables > TOLERANCE)
    weights = every[:, :m] * present[..., 0]
    weights[rows, stand_in] += (every[:, :m] - weights).sum(axis=1, keepdims=True)
    excess = every[:, m + budgets.shape[1] :] * unit[:, 1:]
    return Solution(weights, _shadow_prices(gains[rows, bases], inverses, unit), excess)


def best_within(points: Array, budget: Array) -> Solution:
    """The best mixture for one budget."""
    return Solution(*(each[0] for each in best_mixtures(points[None], budget[None])))


def generate_columns(
    best_at: Callable[[Array], Array], known: dict[tuple[float, ...], Array], budget: Array
) -> Solution:
    """The best mixture of all the points that `best_at` can give, by column generation.

    `best_at` gives the point of greatest reward - multipliers @ costs. `known` holds at least one,
    by its multipliers, and gains those that were needed. The weights are for its points.
    """
    for _ in range(MAX_ROUNDS):
        points = np.array(list(known.values()))
        found = best_within(points, budget)
        worth, new = np.append(1, -found.shadow_prices), best_at(found.shadow_prices)
        enough = 1e-7 * np.ptp(points, axis=0) @ np.abs(worth) + 1e-12 * abs(new @ worth)
        if new @ worth <= (points @ worth).max() + enough or tuple(found.shadow_prices) in known:
            return found
        known[tuple(found.shadow_prices)] = new
    return best_within(np.array(list(known.values())), budget)


@dataclass(frozen=True)
class ParametricProgram:
    """The program of one set of points, solved beforehand for every budget.

    Each optimal basis serves a region of budgets, in which its variables are affine in the budget.
    So a budget's solution is that of the basis whose variables are all at least 0.
    """

    points: Array
    low: Array  # budgets are clipped to this range, beyond which nothing changes
    high: Array
    bases: Array  # [bases, costs + 1]: the numbers of their variables
    maps: Array  # [costs + 1, variables, bases]: from (budget, 1) to each basis's variables
    shadow_prices: Array  # [bases, costs]

    @classmethod
    def of(
        cls, points: Array, penalty: float = PENALTY, among: Array | None = None
    ) -> "ParametricProgram":
        """The program that mixes only the points that `among` marks, or by default all."""
        kept = np.arange(len(points)) if among is None else np.flatnonzero(among)
        kept = kept[undominated(points[kept])]
        scaled, low, unit = in_units(points[kept])
        (columns,), (gains,), (first,) = _standard_form(scaled[None], penalty)
        bases = _optimal_bases(columns, gains, tuple(first.tolist()))
        inverses = np.linalg.inv(columns[:, bases].swapaxes(0, 1))
        scaling = np.diag(np.append(1 / unit[1:], 1))
        scaling[:-1, -1] = -low[1:] / unit[1:]
        numbers = np.append(kept, len(points) + np.arange(len(gains) - len(kept)))
        ends = low[1:] - 10 * unit[1:], low[1:] + 2 * unit[1:]
        slopes = _shadow_prices(gains[bases], inverses, unit[None])
        return cls(points, *ends, numbers[bases], (inverses @ scaling).T.copy(), slopes)

    @cached_property
    def corners(self) -> Array:
        """The points that some budget mixes, by rising reward."""
        used = np.unique(self.bases[self.bases < len(self.points)])
        return used[np.argsort(self.points[used, 0], kind="stable")]

    def solve(self, budgets: Array) -> Solution:
        """The solution at each row of [n, costs] budgets."""
        if len(budgets) > (most := max(1, FLOATS_AT_ONCE // self.maps[0].size)):
            parts = (self.solve(budgets[at : at + most]) for at in range(0, len(budgets), most))
            return Solution(*map(np.concatenate, zip(*parts, strict=True)))
        clipped = np.minimum(np.maximum(budgets, self.low), self.high)
        rows = np.arange(len(budgets))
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
        return Solution(weights, self.shadow_prices[basis], excess * (excess > self.rounding))

    def solve_one(self, budget: Sequence[float]) -> tuple[dict[int, float], bool]:
        """For one budget, the weight of each point in play, and whether it has an excess.

        It is `solve` with few calls of NumPy, which for a single row take most of the time.
        """
        low, high, rounding = self._limits
        clipped = list(map(min, map(max, budget, low), high))
        variables = self.maps[-1]
        for cost, amount in enumerate(clipped):
            variables = variables + amount * self.maps[cost]
        basis = int(np.minimum.reduce(variables).argmax())
        shares = {}
        for place in range(len(variables)):
            point = self.bases.item(basis, place)
            share = variables.item(place, basis)
            if point < len(self.points) and share >= TOLERANCE:
                shares[point] = share
        total = sum(shares.values())
        weights = {}
        for point, share in shares.items():
            weights[point] = share / total
        for cost, amount in enumerate(clipped):
            excess = -amount
            for point, weight in weights.items():
                excess += weight * self.points.item(point, 1 + cost)
            if excess > rounding[cost]:
                return weights, True
        return weights, False

    @cached_property
    def _limits(self) -> tuple[list[float], list[float], list[float]]:
        return self.low.tolist(), self.high.tolist(), self.rounding.tolist()

    @cached_property
    def rounding(self) -> Array:
        """The excess that counts as none."""
        return TOLERANCE * (self.high - self.low)


def _standard_form(scaled: Array, penalty: float) -> tuple[Array, Array, Array]:
    """Each program's constraints and objective, and the basis that is optimal for ample budgets."""
    n, m, size = scaled.shape
    slacks, each = np.eye(size, size - 1), np.ones((n, size - 1))
    columns = np.hstack([scaled[..., 1:].swapaxes(1, 2), np.ones((n, 1, m))])
    columns = np.dstack([columns, np.tile(np.hstack([slacks, -slacks]), (n, 1, 1))])
    # Of equal rewards the cheaper wins, and a little noise leaves no ties at all.
    gains = np.hstack([scaled[..., 0], TIE_BREAK * each, -penalty * each])
    gains += 0.1 * TIE_BREAK * (np.arange(gains.shape[1]) ** 2 * 0.618034 % 1)
    richest = (gains[:, :m] - (scaled[..., 1:] @ gains[0, m : m + size - 1])).argmax(axis=1)
    return columns, gains, np.column_stack([richest, np.tile(m + np.arange(size - 1), (n, 1))])


def _entering(tableau: Array, gains: Array, bases: Array) -> Array:
    """For each variable of each basis, the one that a dual pivot puts in its place, or -1."""
    own = np.take_along_axis(gains, bases, axis=1)
    losses, usable = ((own[:, None] @ tableau)[:, 0] - gains).clip(0), tableau < -1e-8
    ratios = np.where(usable, losses[:, None] / np.where(usable, -tableau, 1), np.inf)
    return np.where(usable.any(axis=2), ratios.argmin(axis=2), -1)


def _shadow_prices(gains: Array, inverses: Array, unit: Array) -> Array:
    duals = (gains[:, None] @ inverses)[:, 0, :-1]
    return np.where(duals > 10 * TIE_BREAK, duals, 0) * unit[:, :1] / unit[:, 1:]


def _optimal_bases(columns: Array, gains: Array, first: tuple[int, ...]) -> Array:
    """Every basis that dual simplex pivots lead to, from one that is optimal for some budget."""
    found, new, optimal = {first}, {first}, []
    while new:
        bases = np.array(sorted(new))
        tableau = np.linalg.inv(columns[:, bases].swapaxes(0, 1)) @ columns
        # Rounding can lead to a basis that is not optimal, and from there on to all of them.
        losses = (gains[bases][:, None] @ tableau)[:, 0] - gains
        sound = losses.min(axis=1) > -TIE_BREAK
        optimal.append(bases := bases[sound])
        entering = _entering(tableau[sound], gains[None], bases)
        basis, leaving = np.nonzero(entering >= 0)
        neighbours = bases[basis]
        neighbours[np.arange(len(basis)), leaving] = entering[basis, leaving]
        # Points that are all but in line span no region of budgets.
        flat = np.abs(np.linalg.det(columns[:, neighbours].swapaxes(0, 1))) < 1e-11
        new = set(map(tuple, np.sort(neighbours[~flat], axis=1).tolist())) - found
        found |= new
    return np.vstack(optimal)

"""Which multipliers to train, found while training.

A position is the logarithm of a multiplier over the usual one. Episodes draw theirs mostly from
where the cost responds, going by the latest ones, and most of all from near any named budgets.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from rl.data.costs import Costs
from rl.learners.mppo.settings import MppoTuning
from rl.types import Array

GRID = np.linspace(-7, 7, 57)  # the positions at which the density is stored
STORED = "density", "played", "costs", "squares"
# Set by hand: the costs to cover, as shares of the least budget and of the largest.
AROUND_BUDGETS = 0.35, 1.15
LEAST_COVERED = 0.01  # of the largest, where the least budget is about 0


@dataclass
class Positions:
    """For each cost, a density of the positions to train. It follows the latest episodes."""

    tuning: MppoTuning
    density: Array  # [costs, len(GRID)]
    played: Array  # [episodes, costs]: each one's positions
    costs: Array  # [episodes, costs]: its totals
    squares: Array  # [episodes]: the mean square of its advantages

    @classmethod
    def first(cls, costs: int, tuning: MppoTuning) -> Self:
        """A normal density for each of so many costs, and no episodes."""
        standardised = (GRID - tuning.first_position_mean) / tuning.first_position_std
        normal = np.exp(-0.5 * standardised**2)
        density = np.tile(normal / normal.sum(), (costs, 1))
        return cls(tuning, density, np.empty((0, costs)), np.empty((0, costs)), np.empty(0))

    @classmethod
    def load(cls, arrays: Mapping[str, Array], tuning: MppoTuning) -> Self:
        """The inverse of `arrays`."""
        return cls(tuning, **{name: arrays[name].copy() for name in STORED})

    def arrays(self) -> dict[str, Array]:
        """Its whole state."""
        return {name: getattr(self, name) for name in STORED}

    def quantiles(self, shares: Array) -> Array:
        """The [n, costs] positions below which these [n, costs] shares of episodes are played."""
        cumulative = np.cumsum(self.density, axis=1) - self.density / 2
        by_cost = zip(shares.T, cumulative, strict=True)
        return np.column_stack([np.interp(share, below, GRID) for share, below in by_cost])

    def drawn(self, episodes: int, rng: np.random.Generator) -> Array:
        """[episodes, costs] positions, stratified so that even a few episodes cover the range."""
        sampler = scipy.stats.qmc.LatinHypercube(len(self.density), seed=rng)
        return self.quantiles(sampler.random(episodes))

    def settings(self, count: int) -> Array:
        """[settings, costs] positions to calibrate, from the boldest to the safest."""
        costs = len(self.density)
        low, high = self.tuning.calibrated_quantiles
        diagonal = np.linspace(low, high, max(2, count // costs))[:, None].repeat(costs, axis=1)
        if costs == 1:
            return self.quantiles(diagonal)
        inside = scipy.stats.qmc.Halton(costs, seed=0).random(count * costs**2 - len(diagonal))
        others = low + (high - low) * np.vstack([np.eye(costs), inside])
        return self.quantiles(np.vstack([diagonal, others]))

    def note(self, played: Array, costs: Array, squares: Array) -> None:
        """Add some episodes, in the shapes of the fields, and forget the oldest."""
        kept = self.tuning.position_episodes
        self.played = np.concatenate([self.played, played])[-kept:]
        self.costs = np.concatenate([self.costs, costs])[-kept:]
        self.squares = np.concatenate([self.squares, squares])[-kept:]

    def start_from(
        self, costs_at: Callable[[Array], Array], budgets: Sequence[Costs], rng: np.random.Generator
    ) -> None:
        """Begin where an incumbent's costs respond, as if it had been played at every position."""
        size = self.tuning.position_episodes, len(self.density)
        played = rng.uniform(GRID[0], GRID[-1], size)
        # The copy shares the density, which it changes in place, and keeps its episodes to itself.
        imagined = replace(self, played=played, costs=costs_at(played))
        for _ in range(2):
            imagined.adapt(1, budgets)

    def usual_advantage(self, positions: Array) -> Array:
        """[n]: the root mean square of the advantages near each of [n, costs] positions.

        Without dividing by it, large multipliers would drown the small ones.
        """
        distances = np.square(positions[:, None] - self.played).mean(axis=2)
        return np.sqrt(self._kernel_regression(distances, self.squares))

    def adapt(self, share_of_run: float, budgets: Sequence[Costs]) -> None:
        """Move the density towards where the costs respond, after this share of a run."""
        rate = min(self.tuning.max_density_rate, self.tuning.density_renewals * share_of_run)
        for index, density in enumerate(self.density):
            target = self._target_density(index, [budget[index] for budget in budgets])
            density += rate * (target - density)

    def _target_density(self, index: int, budgets: list[float]) -> Array:
        """[len(GRID)], for one of the costs."""
        distances = np.square(GRID[:, None] - self.played[:, index])
        cost = self._kernel_regression(distances, self.costs[:, index])
        weights = self.density[index]
        cost = scipy.optimize.isotonic_regression(cost, weights=weights, increasing=False).x
        greatest = np.abs(cost).max()
        change = np.ones(len(GRID))  # until the cost responds somewhere
        if np.ptp(cost) > 1e-9 * greatest:
            slope = np.abs(np.gradient(self._importance(cost, budgets)))
            change = self._kernel_regression(np.square(GRID[:, None] - GRID), slope)
        # A slight response may be luck, and following it would starve the safe end.
        response = np.ptp(cost) / (self.tuning.clear_response * greatest or 1)
        trust = (1 - self.tuning.uniform_share) * min(1, response) ** 2
        return trust * change / change.sum() + (1 - trust) / len(GRID)

    def _importance(self, cost: Array, budgets: list[float]) -> Array:
        """The costs on a scale where equal steps deserve equal training. It favours small ones."""
        tuning = self.tuning
        least = min(cost.min(), 0)
        excess = cost - least
        floor = tuning.negligible_cost * np.ptp(cost)
        if not budgets:
            return np.sqrt(excess + floor)
        low = max(min(budgets) - least, 0) / tuning.budget_factor
        high = max(max(budgets) - least, 0) * tuning.budget_factor
        floor = min(floor, low or tuning.negligible_cost * high or floor)
        near_budgets = np.log(excess.clip(low, high) + floor)
        everywhere = np.log(excess + floor)
        return near_budgets + tuning.beyond_budgets_weight * everywhere

    def _kernel_regression(self, squared_distances: Array, values: Array) -> Array:
        """[n]: Gaussian-weighted means of [m] values, which lie at [n, m] squared distances."""
        nearest = squared_distances.min(axis=1, keepdims=True)
        weights = np.exp((nearest - squared_distances) / (2 * self.tuning.position_bandwidth**2))
        return weights @ values / weights.sum(axis=1)


def near_budgets(positions: Array, costs: Array, budgets: Array) -> Array:
    """[settings, 1]: the ends of rising `positions`, and others whose costs span the budgets.

    `costs` are those at `positions`. The new ones are evenly spaced on a log scale, counted from
    the least. Where the budgets lie beside all the costs, the positions stay.
    """
    costs = scipy.optimize.isotonic_regression(costs, increasing=False).x
    excess = costs - costs[-1]
    low, high = (np.array([budgets.min(), budgets.max()]) - costs[-1]) * AROUND_BUDGETS
    high = min(high, excess[0])
    low = max(low, LEAST_COVERED * high)
    if not 0 < low < high:
        return positions[:, None]
    wanted = np.geomspace(high, low, len(positions))[1:-1]
    inner = np.interp(-np.log(wanted + low), -np.log(excess + low), positions)
    return np.array([positions[0], *inner, positions[-1]])[:, None]

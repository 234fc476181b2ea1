"""Which multipliers to train, found while training.

A position is the logarithm of a multiplier over the usual one. Episodes draw theirs mostly from
where the cost responds, going by the latest ones, and most of all from near any named budgets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from rl.data.costs import Costs
from rl.types import Array

# All of these were set by hand on the tasks of benchmarks/long_episodes.py.
GRID = np.linspace(-7, 7, 57)
FIRST_CENTRE, FIRST_SPREAD, BANDWIDTH, EPISODES_KEPT = -1.0, 1.7, 0.5, 400
ANYWHERE, BEYOND_THE_BUDGETS, MARGIN = 0.08, 0.05, 1.5
NEGLIGIBLE_COST, CLEAR_RESPONSE = 0.01, 0.25  # as shares of the range, and of the greatest cost
RENEWALS = 12  # how many times over a run the density is replaced


@dataclass
class Positions:
    density: Array  # [costs, len(GRID)]
    # The latest episodes, with a row for each.
    played: Array
    costs: Array
    squares: Array  # the mean square of its advantages

    @classmethod
    def first(cls, costs: int) -> "Positions":
        density = np.exp(-0.5 * ((GRID - FIRST_CENTRE) / FIRST_SPREAD) ** 2)
        nothing = np.empty((0, costs))
        return cls(np.tile(density / density.sum(), (costs, 1)), nothing, nothing, np.empty(0))

    def at(self, shares: Array) -> Array:
        """The positions below which these [n, costs] shares of the episodes are played."""
        below = np.cumsum(self.density, axis=1) - self.density / 2
        each = zip(shares.T, below, strict=True)
        return np.column_stack([np.interp(share, own, GRID) for share, own in each])

    def drawn(self, episodes: int, rng: np.random.Generator) -> Array:
        """Spread evenly, so that even a few episodes cover the range."""
        return self.at(scipy.stats.qmc.LatinHypercube(len(self.density), seed=rng).random(episodes))

    def settings(self, count: int) -> Array:
        """So many for each cost, from the boldest to the safest."""
        costs, ends = len(self.density), (0.02, 0.98)
        along = np.linspace(*ends, max(2, count // costs))[:, None].repeat(costs, axis=1)
        if costs == 1:
            return self.at(along)
        between = scipy.stats.qmc.Halton(costs, seed=0).random(count * costs**2 - len(along))
        others = np.vstack([np.eye(costs), between]) * np.ptp(ends) + ends[0]
        return self.at(np.vstack([along, others]))

    def note(self, played: Array, costs: Array, squares: Array) -> None:
        for name, new in ("played", played), ("costs", costs), ("squares", squares):
            setattr(self, name, np.concatenate([getattr(self, name), new])[-EPISODES_KEPT:])

    def start_from(
        self, costs_at: Callable[[Array], Array], budgets: Sequence[Costs], rng: np.random.Generator
    ) -> None:
        """Begin where a rule's costs respond, as if it had been played at every position."""
        played = rng.uniform(GRID[0], GRID[-1], (EPISODES_KEPT, len(self.density)))
        # It shares the density, which it changes in place, and keeps its episodes to itself.
        imagined = Positions(self.density, played, costs_at(played), self.squares)
        for _ in range(2):
            imagined.adapt(1, budgets)

    def usual_advantage(self, positions: Array) -> Array:
        """Its size near each of these. Otherwise large multipliers would drown the small ones."""
        distances = np.square(positions[:, None] - self.played).mean(axis=2)
        return np.sqrt(_smoothed(distances, self.squares))

    def adapt(self, share_of_run: float, budgets: Sequence[Costs]) -> None:
        for c, density in enumerate(self.density):
            cost = _smoothed(np.square(GRID[:, None] - self.played[:, c]), self.costs[:, c])
            cost = scipy.optimize.isotonic_regression(cost, weights=density, increasing=False).x
            wanted = np.ones(len(GRID))  # until the cost responds somewhere
            if np.ptp(cost) > 1e-9 * np.abs(cost).max():
                change = np.abs(np.gradient(_importance(cost, [each[c] for each in budgets])))
                wanted = _smoothed(np.square(GRID[:, None] - GRID), change)
            # A slight response may be luck, and following it would starve the safe end.
            response = np.ptp(cost) / (CLEAR_RESPONSE * np.abs(cost).max() or 1)
            trust = (1 - ANYWHERE) * min(1, response) ** 2
            wanted = trust * wanted / wanted.sum() + (1 - trust) / len(GRID)
            density += min(0.5, RENEWALS * share_of_run) * (wanted - density)


def _importance(cost: Array, budgets: list[float]) -> Array:
    """The costs on a scale where equal steps deserve equal training. It favours the small ones."""
    least = min(cost.min(), 0)
    floor = NEGLIGIBLE_COST * np.ptp(cost)
    if not budgets:
        return np.sqrt(cost - least + floor)
    low, high = max(min(budgets) - least, 0) / MARGIN, max(max(budgets) - least, 0) * MARGIN
    floor = min(floor, low or NEGLIGIBLE_COST * high or floor)
    everywhere, within = (np.log(x + floor) for x in (cost - least, (cost - least).clip(low, high)))
    return within + BEYOND_THE_BUDGETS * everywhere


def _smoothed(squared_distances: Array, values: Array) -> Array:
    nearest = squared_distances.min(axis=1, keepdims=True)
    weights = np.exp((nearest - squared_distances) / (2 * BANDWIDTH**2))
    return weights @ values / weights.sum(axis=1)

"""Sharing the totals among the blocks of a table, so that each can be planned on its own.

A histogram of the upgrades, by group and by gain per unit of cost, shows what the plan for the
whole table would take. Each block may then spend all that the later blocks will not need.
"""

from collections.abc import Callable, Iterable

import numpy as np

from rl.deploy.plans.choices import Choices
from rl.ops.knapsack import upgrades
from rl.types import Array

MOST_BINS, MOST_CELLS = 1024, 2**23  # of the histogram
STRIDE = 64  # one row in so many places its bins


class Shares:
    """For one cost. Each array of amounts is for the groups, and then for the whole."""

    def __init__(
        self, blocks: Callable[[], Iterable[Choices]], totals: Array, least: Array, rounding: float
    ) -> None:
        """A total that is spent in several parts keeps the share `rounding` of itself in hand."""
        self._groups = len(totals) - 1
        some = (upgrades(*(each[::STRIDE] for each in block.masked)).slope for block in blocks())
        bins = min(MOST_BINS, MOST_CELLS // self._groups)
        self._edges = np.unique(np.quantile(-np.concatenate([*some, [0]]), np.arange(bins) / bins))
        costs = np.zeros((self._groups, len(self._edges) + 1))
        for block in blocks():
            np.add.at(costs.ravel(), *self._cells_and_costs(block))

        spare = totals - least
        taken = (spare[:-1, None] - costs.cumsum(axis=1) + costs).clip(0, costs)
        wanted = taken.sum(axis=0)
        taken *= _ratio((spare[-1] - wanted.cumsum() + wanted).clip(0, wanted), wanted)
        self._taken_shares = _ratio(taken, costs).ravel()
        self._totals, self._rounding = totals, rounding
        self._spent = np.zeros(len(totals))
        self._reserved = least + _with_the_whole(taken.sum(axis=1))

    def allowance(self, block: Choices, is_last: bool) -> Array:
        """What the next block may spend."""
        cells, costs = self._cells_and_costs(block)
        least = self._sums(block.group, block.least[:, 0])
        groups = cells // (len(self._edges) + 1)
        self._reserved -= least + self._sums(groups, costs * self._taken_shares[cells])
        left = self._totals - self._spent
        left -= self._rounding * (self._spent != 0) * np.abs(np.nan_to_num(self._totals))
        return np.maximum(left - (0 if is_last else self._reserved.clip(0)), least)

    def spend(self, block: Choices, cost: Array) -> None:
        """`cost` is that of each unit's action."""
        self._spent += self._sums(block.group, cost)

    def _sums(self, group: Array, amounts: Array) -> Array:
        return _with_the_whole(np.bincount(group, amounts, self._groups))

    def _cells_and_costs(self, block: Choices) -> tuple[Array, Array]:
        steps = upgrades(*block.masked)
        bins = np.searchsorted(self._edges, -steps.slope)
        return block.group[steps.row].astype(int) * (len(self._edges) + 1) + bins, steps.cost


def _with_the_whole(by_group: Array) -> Array:
    return np.append(by_group, by_group.sum())


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)

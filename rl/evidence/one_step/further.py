"""Evidence from the rows of a large table that are never in memory together.

It is two-phase sampling (Neyman, 1938). Rows fall into cells, within which a plan treats nearly all
alike, and one pass adds up each action's scores in each cell. A policy's shares of the actions in
each cell then make a stand-in for it, whose mean over all rows is known. The held-out rows have
only to show how far the policy is from its stand-in, so the estimate is unbiased for any policy.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.data.transitions import Transitions
from rl.evidence.one_step.weighting import WeightedRows
from rl.models.tabular.models import Tallies
from rl.ops.bellman import COSTS, REWARD
from rl.ops.knapsack import cost_weights
from rl.types import Array

# Set by hand on generated campaigns.
ROWS_IN_A_CELL, LEAST_IN_A_CELL = 100, 20  # of the held-out ones
MOST_ACTIONS = 3  # whose gains cut the cells
# Where propensities come from a model, its error and that of the outcomes leave a bias that no
# further rows would shrink. So all rows count for at most so many times those that were modelled.
MOST_BEYOND_THE_MODELS = 4

# The [n, actions, 1 + costs] outcomes by which a policy chooses.
Ranking = Callable[[WeightedRows], Array]


@dataclass(frozen=True)
class _Grid:
    """Cells by the gain per unit of cost of a few actions, and by which action earns most."""

    cheapest: int
    actions: Array
    units: Array  # [costs]: what each counts for in their sum
    edges: list[Array]
    count: int  # of all actions

    @classmethod
    def of(cls, outcomes: Array) -> Self:
        costs = outcomes[..., COSTS].mean(axis=0)
        units = cost_weights(outcomes)
        cheapest = int((costs @ units).argmin())
        gains = (outcomes[..., REWARD] - outcomes[:, [cheapest], REWARD]).clip(0).mean(axis=0)
        gains[cheapest] = -np.inf
        actions = np.argsort(-gains, kind="stable")[: min(MOST_ACTIONS, max(1, len(gains) - 1))]
        bins = int(max(1, len(outcomes) / ROWS_IN_A_CELL) ** (1 / len(actions)))
        slopes = cls(cheapest, actions, units, [], len(gains))._slopes(outcomes)
        marks = np.arange(1, bins) / bins
        edges = [np.unique(np.quantile(each, marks, method="lower")) for each in slopes.T]
        return cls(cheapest, actions, units, edges, len(gains))

    @property
    def shape(self) -> list[int]:
        return [self.count, *(len(each) + 1 for each in self.edges)]

    def __call__(self, outcomes: Array) -> Array:
        bins = map(np.searchsorted, self.edges, self._slopes(outcomes).T)
        richest = outcomes[..., REWARD].argmax(axis=1)
        return np.asarray(np.ravel_multi_index([richest, *bins], self.shape))

    def _slopes(self, outcomes: Array) -> Array:
        extra = outcomes[:, self.actions] - outcomes[:, [self.cheapest]]
        return np.asarray(extra[..., REWARD] / (extra[..., COSTS] @ self.units).clip(1e-9))


def tallied(
    held_out: WeightedRows, further: Iterable[Transitions], ranking: Ranking, modelled: int
) -> Tallies:
    """The sums of the further rows' scores. The models have learned from `modelled` rows."""
    grid = _Grid.of(outcomes := ranking(held_out))
    places = grid(outcomes)
    # Cells with few held-out rows become one, which is cell 0.
    is_full = np.bincount(places, minlength=int(np.prod(grid.shape))) >= LEAST_IN_A_CELL
    cell_at = np.cumsum(is_full) * is_full
    if is_full[places].all():
        cell_at = (cell_at - 1).clip(0)
    _, actions, signals = held_out.predicted.shape
    scores, logged = np.zeros((cell_at.max() + 1, actions, signals)), np.zeros(signals)
    count, weight = 0, 0.0
    for rows in _in_memory(held_out, further):
        cell = cell_at[grid(ranking(rows))]
        own = np.ones(len(rows))
        if held_out.batch.weight is not None and rows.batch.weight is not None:
            own = rows.batch.weight
        for action in range(actions):
            for signal, values in enumerate(rows.values(np.full(len(rows), action)).T):
                scores[:, action, signal] += np.bincount(cell, own * values, len(scores))
        logged += own @ rows.signals
        count, weight = count + len(rows), weight + own.sum()
    logging = held_out.models.logging
    is_modelled = not logging.as_stated and logging.depends_on_the_row
    worth = len(held_out) + count
    if is_modelled:
        worth = min(worth, max(len(held_out), MOST_BEYOND_THE_MODELS * modelled))
    return Tallies(cell_at[places], scores, logged, np.array([count, weight, worth]))


def _in_memory(held_out: WeightedRows, further: Iterable[Transitions]) -> Iterable[WeightedRows]:
    """With many actions, a block is predicted in parts."""
    for batch in further:
        while len(batch):
            yield (rows := WeightedRows.of(held_out.models, batch))
            batch = batch.take(np.s_[len(rows) :])

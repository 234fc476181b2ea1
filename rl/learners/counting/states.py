"""Numbering the states of a batch, so that they can be counted.

Observations that repeat are their own states. Others are grouped into cells, by grouping.py.
"""

from dataclasses import dataclass

import numpy as np

from rl.data.transitions import Transitions
from rl.models.cells import Cells, as_keys
from rl.models.features import fit_scaler
from rl.types import Array

MAX_STATE_ACTIONS = 500_000  # bounds the memory of a counted model
ROWS_SAMPLED = 20_000  # to see quickly that observations do not repeat
FEW_STATES = 500  # a table accepts so many even if most were seen only once


@dataclass(frozen=True)
class States:
    """The cells in which a batch took actions, and each transition's place among them."""

    cells: Cells
    now: Array  # [transitions]
    following: Array  # [transitions]: -1 where the next observation is in none of them

    @classmethod
    def repeating(cls, batch: Transitions, few: int = 0) -> "States | None":
        """The distinct observations, if they occur twice on average or number at most `few`."""
        if _surely_too_many(batch.observation):
            return None
        keys = as_keys(batch.observation)
        _, first, now = np.unique(keys, return_index=True, return_inverse=True)
        pairs = len(first) * len(batch.task.actions)
        if len(first) > max(few, len(batch) / 2) or pairs > MAX_STATE_ACTIONS:
            return None
        cells = Cells(batch.observation[first], spread_of(batch))
        return cls(cells, now, cells.exactly(batch.next_observation))

    @classmethod
    def nearest(cls, batch: Transitions, cells: Cells) -> "States":
        """Each observation in its nearest cell. Cells that get none are left out."""
        used, now = np.unique(cells.nearest(batch.observation), return_inverse=True)
        cells = Cells(cells.centres[used], cells.spread)
        following = np.roll(now, -1)
        last = batch.last
        following[last] = cells.nearest(batch.next_observation[last])
        return cls(cells, now, following)

    def pairs(self, batch: Transitions) -> Array:
        """[transitions]: a number for each one's state and action."""
        return self.now * len(batch.task.actions) + batch.action

    def even_weights(self) -> Array:
        """[transitions]: weights that sum to 1, and under which every state counts alike."""
        return 1 / (len(self.cells) * np.bincount(self.now)[self.now])


def spread_of(batch: Transitions) -> Array:
    """The unit of each observed quantity, for distances."""
    return fit_scaler(batch).spread[: batch.task.layout.measured]


def _surely_too_many(rows: Array) -> bool:
    """By the estimate of Chao (1984) from a sample, since sorting millions of rows is slow."""
    if len(rows) < 2 * ROWS_SAMPLED:
        return False
    sample = rows[np.random.default_rng(0).choice(len(rows), ROWS_SAMPLED, replace=False)]
    counts = np.unique(as_keys(sample), return_counts=True)[1]
    seen_once = np.sum(counts == 1)
    seen_twice = np.sum(counts == 2)
    return bool(seen_once**2 / (2 * seen_twice + 2) > MAX_STATE_ACTIONS)

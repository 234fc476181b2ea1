"""Numbering the states of a batch, so that they can be counted.

Observations that repeat are their own states. Others are grouped into cells.
"""

from dataclasses import dataclass

import numpy as np

from rl.data.transitions import Transitions
from rl.models.cells import Cells, as_keys
from rl.models.features import fit_scaler
from rl.types import Array

MAX_STATE_ACTIONS, ROWS_SAMPLED = 500_000, 20_000
FEW_STATES = 500  # a table accepts so many even if most were seen only once
# These were set by hand on noisy grids. They bound the time that grouping takes.
MAX_CELLS, ROWS_PER_CELL, LLOYD_ROUNDS, MAX_PRODUCTS = 1024, 24, 4, 2e10
LEAST_CELLS, STEPS_PER_CELL_AND_ACTION = 16, 8


@dataclass(frozen=True)
class States:
    cells: Cells  # an action was taken in each
    now: Array  # each transition's
    following: Array  # -1 where the next observation is in none of them

    @classmethod
    def repeating(cls, batch: Transitions, few: int = 0) -> "States | None":
        """The distinct observations, if they occur twice on average or number at most `few`."""
        if _surely_too_many(batch.observation):
            return None
        _, first, now = np.unique(as_keys(batch.observation), True, True)
        pairs = len(first) * len(batch.task.actions)
        if len(first) > max(few, len(batch) / 2) or pairs > MAX_STATE_ACTIONS:
            return None
        cells = Cells(batch.observation[first], _spread(batch))
        return cls(cells, now, cells.exactly(batch.next_observation))

    @classmethod
    def grouped(cls, batch: Transitions, count: int, rng: np.random.Generator) -> "States":
        """Up to so many cells, which cover rare observations as finely as common ones."""
        some = rng.permutation(len(batch))[: ROWS_PER_CELL * max(count, 256)]
        cells = _cover(batch.observation[some], _spread(batch), count)
        used, now = np.unique(cells.nearest(batch.observation), return_inverse=True)
        cells, following = Cells(cells.centres[used], cells.spread), np.roll(now, -1)
        last = batch.last
        following[last] = cells.nearest(batch.next_observation[last])
        return cls(cells, now, following)

    def pairs(self, batch: Transitions) -> Array:
        """A number for each transition's state and action."""
        return self.now * len(batch.task.actions) + batch.action


def most_cells(batch: Transitions, coarser: int = 1) -> int:
    actions = len(batch.task.actions)
    filled = len(batch) // (coarser * STEPS_PER_CELL_AND_ACTION * actions)
    layout = batch.task.layout
    products = len(batch) * (layout.measured + 10 * len(layout.counts))  # categories are slower
    affordable = min(MAX_PRODUCTS / products, MAX_STATE_ACTIONS / actions)
    return int(max(LEAST_CELLS, min(MAX_CELLS, filled, affordable)))


def most_predictive(batch: Transitions, rng: np.random.Generator) -> States:
    """The number of cells whose means best predict what a step leads to, when it is left out."""
    outcomes = np.column_stack([batch.reward, batch.cost, batch.ended]).astype(np.float32)
    columns = rng.permutation(batch.task.layout.measured)[:16]
    outcomes = np.hstack([outcomes, batch.next_observation[:, columns]])
    outcomes = (outcomes - outcomes.mean(axis=0)) / np.maximum(outcomes.std(axis=0), 1e-12)
    count, best, least = most_cells(batch), None, np.inf
    while count >= LEAST_CELLS:
        states = States.grouped(batch, count, rng)
        tries = np.bincount(pair := states.pairs(batch))[pair]
        error = 0.0
        for values in outcomes.T:
            others = (np.bincount(pair, values)[pair] - values) / np.maximum(tries - 1, 1)
            error += float(((values - others) ** 2).mean())
        if error > 1.2 * least:
            break
        if error < 1.02 * least:  # fewer cells have more counts, which planning needs
            best, least = states, min(error, least)
        count = int(count / 1.5)
    assert best
    return best


def _surely_too_many(rows: Array) -> bool:
    """By the estimate of Chao (1984) from a sample, since sorting millions of rows is slow."""
    if len(rows) < 2 * ROWS_SAMPLED:
        return False
    sample = rows[np.random.default_rng(0).choice(len(rows), ROWS_SAMPLED, replace=False)]
    counts = np.unique(as_keys(sample), return_counts=True)[1]
    return bool(np.sum(counts == 1) ** 2 / (2 * np.sum(counts == 2) + 2) > MAX_STATE_ACTIONS)


def _spread(batch: Transitions) -> Array:
    return fit_scaler(batch).spread[: batch.task.layout.measured]


def _cover(rows: Array, spread: Array, count: int) -> Cells:
    """Centres by farthest-first traversal (Gonzalez, 1985), then a few rounds of k-means."""
    measured, rows = len(spread), rows.astype(np.float32)
    numbers, names = (np.ascontiguousarray(each.T) for each in np.split(rows, [measured], axis=1))
    scaled, gap, chosen = numbers / spread[:, None], np.full(len(rows), np.inf, np.float32), [0]
    while len(chosen) < count:
        last = chosen[-1]
        distance = np.einsum("ij,ij->j", step := scaled - scaled[:, last, None], step)
        np.minimum(gap, distance + (names != names[:, last, None]).sum(0, np.float32), out=gap)
        chosen.append(int(gap.argmax()))
    cells = Cells.around(rows[chosen], spread)
    for _ in range(LLOYD_ROUNDS):
        used, member = np.unique(cells.nearest(rows), return_inverse=True)
        centres = cells.centres[used]
        for column, values in enumerate(numbers):
            centres[:, column] = np.bincount(member, values) / np.bincount(member)
        cells = Cells.around(centres, spread)
    return cells

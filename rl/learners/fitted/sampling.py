"""Which transitions each Bellman iteration trains on.

A sparse reward may be one row in thousands. Where a state and an action always lead to the same
place, their copies teach nothing new, so rare pairs are drawn nearly as often as common ones.
Where chance decides, a rare pair's few rows are mostly noise, so all rows are drawn alike. They are
drawn at even spaces from a sorted list, so that each pair's outcomes keep their proportions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from rl.learners.fitted.tuning import FittedTuning
from rl.learners.problem import Problem
from rl.types import Array

# From (rows wanted, heads, generator) to the numbers of some rows.
RowSampler = Callable[[int, int, np.random.Generator], Array]


def row_sampler(problem: Problem, tuning: FittedTuning) -> RowSampler:
    """A function that draws from the problem's usable rows."""
    batch = problem.batch
    usable = np.flatnonzero(problem.usable)
    if batch.task.logged or not (states := problem.states):
        return partial(problem.draw, usable)

    pair = states.pairs(batch)
    tries = np.bincount(pair)
    move = pair * (len(batch) + 1) + states.following + 1  # a number for a pair and where it led
    next_states = np.bincount(np.unique(move) // (len(batch) + 1))
    deterministic_share = np.mean(next_states[tries > 1] == 1) if tries.max() > 1 else 0
    evenness = tuning.evenness * max(0, 2 * deterministic_share - 1)
    if not evenness and len(usable) < tuning.few_rows:
        return partial(problem.draw, usable)
    usable = usable[np.lexsort((batch.step[usable], move[usable]))]
    cumulative = np.cumsum(tries[pair[usable]] ** -float(evenness))

    def draw(wanted: int, heads: int, rng: np.random.Generator) -> Array:
        count = min(wanted, problem.most_rows(heads))
        marks = (np.arange(count) + rng.random()) / count * cumulative[-1]
        return usable[cumulative.searchsorted(marks)]

    return draw

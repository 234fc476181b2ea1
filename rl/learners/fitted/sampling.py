"""Which transitions each Bellman iteration trains on.

A sparse reward may be one row in thousands. Where a state and an action always lead to the same
place, their copies teach nothing new, so rare pairs are drawn nearly as often as common ones.
Where luck decides, a rare pair's few rows are mostly noise, so all rows are drawn alike. They are
drawn at even spaces from a sorted list, so that each pair's outcomes keep their proportions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from rl.learners.problem import Problem
from rl.types import Array

EVENNESS = 0.75  # 1 would draw all pairs equally often; set by hand on Taxi
FEW_ROWS = 20_000  # an iteration can take about all of them


def row_sampler(problem: Problem) -> Callable[[int, int, np.random.Generator], Array]:
    """A function from (rows wanted, heads, generator) to a sample of the usable rows."""
    batch, usable = problem.batch, np.flatnonzero(problem.usable)
    if batch.task.logged or not (states := problem.states):
        return partial(problem.draw, usable)
    tries = np.bincount(pair := states.pairs(batch))
    move = pair * (len(batch) + 1) + states.following + 1
    outcomes = np.bincount(np.unique(move) // (len(batch) + 1))
    evenness = (
        EVENNESS * max(0, 2 * np.mean(outcomes[tries > 1] == 1) - 1) if tries.max() > 1 else 0
    )
    if not evenness and len(usable) < FEW_ROWS:
        return partial(problem.draw, usable)
    usable = usable[np.lexsort((batch.step[usable], move[usable]))]
    weights = np.cumsum(tries[pair[usable]] ** -float(evenness))

    def draw(wanted: int, heads: int, rng: np.random.Generator) -> Array:
        count = min(wanted, problem.most_rows(heads))
        return usable[weights.searchsorted((np.arange(count) + rng.random()) / count * weights[-1])]

    return draw

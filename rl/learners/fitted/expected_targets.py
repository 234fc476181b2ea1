"""Bellman targets averaged over all counted outcomes, where counts are enough for that.

A target made from one transition holds that transition's luck. This one holds none, and since the
outcomes do not depend on the time, it can be made for times at which the state was never seen.
"""

import numpy as np
from scipy import sparse

from rl.learners.counting.states import States
from rl.learners.fitted.targets import Backup, values_at, widened
from rl.learners.problem import Problem
from rl.learners.regression import Sample
from rl.models.q_function import QFunction
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array

AT_ANOTHER_TIME = 0.5  # the share of the rows that get a random time; set by hand


class ExpectedTargets:
    def __init__(self, problem: Problem, states: States, backup: Backup) -> None:
        self._problem, self._backup = problem, backup
        self._model, self._pair = problem.counted(states), states.pairs(problem.batch)

    def sample(self, q: QFunction, rows: Array, rng: np.random.Generator) -> Sample:
        problem, batch, features = self._problem, self._problem.batch, self._problem.features
        elsewhere = rng.random(len(rows)) < AT_ANOTHER_TIME
        time = np.where(
            elsewhere, rng.integers(features.steps, size=len(rows)), features.time(batch.step[rows])
        )
        pair = self._pair[rows]
        goes_on = batch.task.continuing | (time < features.steps - 1)
        following = self._following(q, pair, time + 1) * goes_on[:, None, None]
        signals = self._model.signals.reshape(-1, 1, q.signals)[pair]
        targets = (signals + following * problem.discounts).astype(np.float32)
        sample = Sample(features(batch.observation[rows], time), time, batch.action[rows], targets)
        return widened(sample, q, self._backup, batch.allowed[rows])

    def _following(self, q: QFunction, pair: Array, time: Array) -> Array:
        """[n, heads, 2]. An outcome of which nothing is known counts as the worst of the others."""
        model, width = self._model, self._problem.features.steps + 1
        arrivals, moves = model.arrivals[pair].tocoo(), model.moves.ravel()[pair]
        wanted, column = np.unique(
            arrivals.col.astype(int) * width + time[arrivals.row], return_inverse=True
        )
        if not len(wanted):
            return np.zeros((len(pair), q.heads, q.signals))
        state, step = np.divmod(wanted, width)
        rows, allowed = model.states.centres[state], model.allowed[state]
        values = values_at(self._problem, q, self._backup, rows, allowed, step)
        probabilities = (arrivals.data / moves[arrivals.row]).astype(np.float32)
        mixing = sparse.csr_array((probabilities, (arrivals.row, column)), (len(pair), len(wanted)))
        known = (mixing @ values.reshape(len(wanted), -1)).reshape(len(pair), -1, q.signals)
        worst = np.column_stack([values[..., REWARD].min(axis=0), values[..., COSTS].max(axis=0)])
        unknown = np.where(moves > 0, model.lost.ravel()[pair] / moves.clip(1), 1)
        return known + unknown[:, None, None] * worst

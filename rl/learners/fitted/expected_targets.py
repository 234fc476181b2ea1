"""Bellman targets averaged over all counted outcomes, where the counts hold all there is to learn.

A target made from one transition holds that transition's noise. This one holds none, and since the
outcomes do not depend on the time, it can be made for times at which the state was never seen.
"""

import numpy as np
from scipy import sparse

from rl.learners.counting.states import States
from rl.learners.fitted.targets import Backup, values_at, with_wider_gaps
from rl.learners.problem import Problem
from rl.learners.regression import Sample
from rl.models.q_function import QFunction
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array


class ExpectedTargets:
    """Targets from a counted model. `retimed_share` of them are made for a random time."""

    def __init__(
        self, problem: Problem, states: States, backup: Backup, retimed_share: float
    ) -> None:
        self._problem = problem
        self._backup = backup
        self._retimed_share = retimed_share
        self._model = problem.counted(states)
        self._pair = states.pairs(problem.batch)

    def sample(self, q: QFunction, rows: Array, rng: np.random.Generator) -> Sample:
        """The inputs of these rows, and their [rows, heads, 1 + costs] targets under `q`."""
        batch = self._problem.batch
        features = self._problem.features
        is_retimed = rng.random(len(rows)) < self._retimed_share
        random_time = rng.integers(features.steps, size=len(rows))
        time = np.where(is_retimed, random_time, features.time(batch.step[rows]))
        pair = self._pair[rows]
        goes_on = batch.task.continuing | (time < features.steps - 1)
        next_values = self._next_values(q, pair, time + 1) * goes_on[:, None, None]
        signals = self._model.signals.reshape(-1, 1, q.signals)[pair]
        targets = (signals + next_values * self._problem.discounts).astype(np.float32)
        sample = Sample(features(batch.observation[rows], time), time, batch.action[rows], targets)
        return with_wider_gaps(sample, q, self._backup, batch.allowed[rows])

    def _next_values(self, q: QFunction, pair: Array, time: Array) -> Array:
        """[n, heads, 1 + costs]. An outcome of which nothing is known counts as the worst."""
        model = self._model
        arrivals = model.arrivals[pair].tocoo()
        moves = model.moves.ravel()[pair]
        # Each distinct state and time goes through the network once.
        times = self._problem.features.steps + 1
        keys = arrivals.col.astype(int) * times + time[arrivals.row]
        distinct, column = np.unique(keys, return_inverse=True)
        if not len(distinct):
            return np.zeros((len(pair), q.heads, q.signals))
        state, step = np.divmod(distinct, times)
        rows = model.states.centres[state]
        values = values_at(self._problem, q, self._backup, rows, model.allowed[state], step)

        probabilities = (arrivals.data / moves[arrivals.row]).astype(np.float32)
        shape = len(pair), len(distinct)
        transition = sparse.csr_array((probabilities, (arrivals.row, column)), shape)
        known = (transition @ values.reshape(len(distinct), -1)).reshape(len(pair), -1, q.signals)
        worst = np.column_stack([values[..., REWARD].min(axis=0), values[..., COSTS].max(axis=0)])
        unknown_share = np.where(moves > 0, model.lost.ravel()[pair] / moves.clip(1), 1)
        return known + unknown_share[:, None, None] * worst

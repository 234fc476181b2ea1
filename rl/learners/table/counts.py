"""A model of a task, counted from its transitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions
from rl.learners.states import States
from rl.nets.cells import Cells
from rl.nets.features import clock_steps
from rl.types import Array


@dataclass(frozen=True)
class CountedModel:
    """It pools all time steps, so the dynamics must not depend on the time."""

    states: Cells
    start: Array  # [states]: the chance of starting in each
    allowed: Array  # [states, actions]
    counts: Array  # [states, actions]
    signals: Array  # [states, actions, 2]: the mean reward and cost
    moves: Array  # [states, actions]: how many of the counts showed what comes next
    arrivals: Any  # sparse [states * actions, states]: how many of those led to each state
    lost: Array  # [states, actions]: how many led to a state in which no action was taken

    @classmethod
    def of(cls, batch: Transitions, states: States) -> "CountedModel":
        shape, pair = (len(states.cells), len(batch.task.actions)), states.pairs(batch)

        def summed(weights: Array | None = None) -> Array:
            return np.bincount(pair, weights, shape[0] * shape[1]).reshape(shape)

        # The horizon ends every episode, so a last step does not show whether it would have ended.
        shown = batch.task.continuing | (batch.step < clock_steps(batch) - 1)
        onward, known = shown & ~batch.ended, states.following >= 0
        led = onward & known
        arrivals = sparse.csr_array(
            (np.ones(led.sum()), (pair[led], states.following[led])),
            (shape[0] * shape[1], shape[0]),
        )
        counts, totals = summed(), np.stack([summed(batch.reward), summed(batch.cost)], axis=-1)
        start = np.bincount(states.now[batch.step == 0], minlength=shape[0]) / batch.episodes
        allowed = np.zeros(shape, bool)
        allowed[states.now] = batch.allowed
        signals = totals / counts.clip(1)[..., None]
        moves = summed(1.0 * shown), arrivals, summed(1.0 * (onward & ~known))
        return cls(states.cells, start, allowed | (counts > 0), counts, signals, *moves)

    @property
    def limits(self) -> Array:
        """[2, 2]: the least and the greatest mean (reward, cost) of a step."""
        seen = self.signals[self.counts > 0]
        return np.array([seen.min(axis=0), seen.max(axis=0)])

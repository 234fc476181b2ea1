"""A model of a task, counted from its transitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.nets.features import clock_steps
from rl.policy.families.table import as_keys
from rl.types import Array

MAX_STATE_ACTIONS = 500_000
FEW_STATES = 500  # so many are accepted even if most were seen only once


@dataclass(frozen=True)
class CountedModel:
    """It pools all time steps, so the dynamics must not depend on the time."""

    states: Array  # the rows in which an action was taken, in the order of their keys
    start: Array  # [states]: the chance of starting in each
    allowed: Array  # [states, actions]
    counts: Array  # [states, actions]
    signals: Array  # [states, actions, 2]: the mean reward and cost
    moves: Array  # [states, actions]: how many of the counts showed what comes next
    arrivals: Any  # sparse [states * actions, states]: how many of those led to each state
    lost: Array  # [states, actions]: how many led to a state in which no action was taken

    @classmethod
    def of(cls, batch: Transitions) -> "CountedModel":
        keys, first, state = np.unique(as_keys(batch.observation), True, True)
        shape = len(keys), len(batch.task.actions)
        _check_countable(*shape, len(batch))
        following = as_keys(batch.next_observation)
        after = np.searchsorted(keys, following).clip(max=len(keys) - 1)
        pair = state * shape[1] + batch.action

        def summed(weights: Array | None = None) -> Array:
            return np.bincount(pair, weights, shape[0] * shape[1]).reshape(shape)

        # The horizon ends every episode, so a last step does not show whether it would have ended.
        shown = batch.task.continuing | (batch.step < clock_steps(batch) - 1)
        onward, known = shown & ~batch.ended, keys[after] == following
        led = onward & known
        arrivals = sparse.csr_array(
            (np.ones(led.sum()), (pair[led], after[led])), (shape[0] * shape[1], shape[0])
        )
        counts, totals = summed(), np.stack([summed(batch.reward), summed(batch.cost)], axis=-1)
        start = np.bincount(state[batch.step == 0], minlength=shape[0]) / batch.episodes
        allowed, signals = batch.allowed[first] | (counts > 0), totals / counts.clip(1)[..., None]
        moves = summed(1.0 * shown), arrivals, summed(1.0 * (onward & ~known))
        return cls(batch.observation[first], start, allowed, counts, signals, *moves)

    @property
    def limits(self) -> Array:
        """[2, 2]: the least and the greatest mean (reward, cost) of a step."""
        seen = self.signals[self.counts > 0]
        return np.array([seen.min(axis=0), seen.max(axis=0)])


def _check_countable(states: int, actions: int, steps: int) -> None:
    if states > max(FEW_STATES, steps / 2) or states * actions > MAX_STATE_ACTIONS:
        raise InputError(
            f"table needs observations that repeat, with up to {MAX_STATE_ACTIONS:,} pairs of a "
            f"state and an action. These {steps:,} steps show {states:,} different ones. Use "
            "learner=mftq, or round the observations through env.features."
        )

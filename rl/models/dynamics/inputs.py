"""What a model of dynamics sees of a step: the observation, the clock, the action and the past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.models.features import Features
from rl.types import Array

# Set by hand. Recent steps show a delay, and a moving average shows what builds up slowly.
RECENT_STEPS = 3
AVERAGE_RATE = 0.1


@dataclass(frozen=True)
class StepInputs:
    """It turns rows and actions into inputs of about unit size."""

    task: Task
    features: Features

    @cached_property
    def columns(self) -> Array:
        """[the layout's inputs]: the column of a row that each comes from."""
        layout = self.task.layout
        return np.repeat(np.arange(layout.width), [*[1] * layout.measured, *layout.counts])

    @cached_property
    def _one_hots(self) -> Array:
        return np.eye(len(self.task.actions), dtype=np.float32)

    def of_actions(self, actions: Array) -> Array:
        """[n, the number of actions, or of a continuous one's numbers]."""
        return actions if self.task.actions.continuous else self._one_hots[actions]

    def of_steps(self, batch: Transitions) -> Array:
        """[n, inputs]: the features of each observation, and then its action."""
        observed = self.features(batch.observation, batch.step)
        return np.hstack([observed, self.of_actions(batch.action)], dtype=np.float32)

    def of_next_observations(self, batch: Transitions) -> Array:
        """[n, the layout's inputs]."""
        return self.features.scaler(batch.next_observation)

    def of_histories(self, batch: Transitions) -> Array:
        """[n, history]: what went before each step of the batch."""
        steps = self.of_steps(batch)
        rows = np.flatnonzero(batch.step == 0)
        history = blank_history(len(rows), steps.shape[1])
        histories = np.empty((len(batch), history.shape[1]), np.float32)
        goes_on = ~batch.last
        while len(rows):
            histories[rows] = history
            history = extended(history, steps[rows])[goes_on[rows]]
            rows = rows[goes_on[rows]] + 1
        return histories


def blank_history(episodes: int, width: int) -> Array:
    """That of episodes which begin, and whose steps have so many inputs."""
    return np.zeros((episodes, (RECENT_STEPS + 1) * width), np.float32)


def extended(history: Array, step: Array) -> Array:
    """The history after one more step. It holds the recent steps, and then the moving average."""
    width = step.shape[1]
    average = history[:, -width:]
    average = average + np.float32(AVERAGE_RATE) * (step - average)
    return np.concatenate([step, history[:, : -2 * width], average], axis=1)

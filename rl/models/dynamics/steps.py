"""What any model of steps is asked, and what it answers."""

from typing import NamedTuple, Protocol

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.types import Array


class Moment(NamedTuple):
    """Some steps whose actions have been chosen. Each has a row."""

    rows: Array
    step: Array
    action: Array
    inputs: Array  # those of the step, and then of any history
    replayed: Array  # real next observations, whose exogenous columns are used


class Luck(NamedTuple):
    """What decides one step of some episodes, beside their actions."""

    member: int
    rows: Array  # [episodes]: the real steps whose residuals are the noise
    rng: np.random.Generator


class Outcome(NamedTuple):
    """What those steps led to."""

    rows: Array
    features: Array  # of the rows
    signals: Array  # [n, 1 + costs]
    expected_signals: Array  # the same without noise
    ended: Array  # before the horizon
    allowed: Array


class StepModel(Protocol):
    """A model of what follows a step, fitted on `batch`."""

    @property
    def batch(self) -> Transitions: ...

    @property
    def inputs(self) -> StepInputs: ...

    @property
    def has_history(self) -> bool: ...

    @property
    def members(self) -> int: ...

    def draw(self, moment: Moment, luck: Luck) -> Outcome: ...


def is_at_horizon(batch: Transitions, step: Array) -> Array:
    """Which of these steps are the last that an episode of the batch's task can have."""
    return np.asarray((step + 1 == batch.task.horizon) & (not batch.task.continuing))


def has_blind_ends(batch: Transitions) -> bool:
    """Whether it lacks the observation after each end. A log then repeats the one before."""
    ends = batch.take(batch.ended)
    repeats = (ends.next_observation == ends.observation).all()
    return bool(batch.task.logged and len(ends) and repeats)


def with_next_observation(batch: Transitions) -> Array:
    """[n]: which steps show what followed them."""
    return ~batch.ended if has_blind_ends(batch) else np.ones(len(batch), bool)


def redrawn(model: StepModel, real: Transitions, rng: np.random.Generator) -> Outcome:
    """What the model's first member would have follow each real step."""
    inputs = model.inputs.of_steps(real)
    if model.has_history:
        inputs = np.hstack([inputs, model.inputs.of_histories(real)])
    replayed = real.next_observation.astype(np.float32)
    moment = Moment(real.observation.astype(np.float32), real.step, real.action, inputs, replayed)
    return model.draw(moment, Luck(0, rng.integers(len(model.batch), size=len(real)), rng))

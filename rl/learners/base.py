"""What every learner is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.learners.counting.counts import CountedModel, counts_suffice
from rl.learners.counting.states import States
from rl.nets.features import Features
from rl.policy.families.base import Family
from rl.types import Array

Device = Literal["cpu", "cuda", "auto"]

MAX_SAMPLE_FLOATS = 2**26  # 256 MB
MAX_STATE_STEPS = 2**22  # states times steps, beyond which planning in counts is slow
NEARLY_SURE = 0.9  # an end that is predicted this surely was not luck; set by hand


def resolved(device: Device) -> str:
    """`cpu` or `cuda`. Without a GPU, `auto` becomes `cpu`, and so gives the same numbers."""
    if device == "cpu":
        return device
    from rl.nets.training import pick_device

    return pick_device(device).type


@dataclass(frozen=True)
class Problem:
    """All that a learner is given: the transitions, how to scale them, and the discounts."""

    # Whether rows were given other totals of the cost, so that each no longer leads to the next.
    relabelled: ClassVar[bool] = False

    batch: Transitions
    features: Features
    seed: int
    gamma: float = 1.0
    gamma_c: float = 1.0
    device: str = "cpu"  # "cpu" trains in compiled loops, and any other, "cpu:0" too, in torch
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    expected: Array | None = None  # a model's (reward, cost, end), to use in place of the data's

    def outcomes(self, rows: Array | slice) -> Array:
        """[n, 2 + costs]: the reward, each cost and the chance of an end, for the targets."""
        if self.expected is not None:
            return self.expected[rows]
        batch = self.batch
        return np.column_stack([batch.reward[rows], batch.cost[rows], batch.ended[rows]])

    @property
    def usable(self) -> Array:
        """The rows that have a target. One that ended by chance shows nothing of what follows."""
        if self.expected is None:
            return np.ones(len(self.batch), bool)
        return ~self.batch.ended | (self.expected[:, -1] >= NEARLY_SURE)

    @cached_property
    def first_rows(self) -> Array:
        """The rows at which the first few episodes start."""
        return np.searchsorted(self.batch.episode, np.arange(min(self.batch.episodes, 256)))

    @cached_property
    def states(self) -> States | None:
        """The distinct observations, where they repeat."""
        return States.repeating(self.batch)

    @cached_property
    def sufficient_states(self) -> States | None:
        """The states, where counting them loses nothing."""
        if self.batch.task.logged or not (states := self.states):
            return None
        small = len(states.cells) * self.features.steps <= MAX_STATE_STEPS
        return states if small and counts_suffice(self.batch, states) else None

    def counted(self, states: States) -> CountedModel:
        return self._counted if states is self.states else CountedModel.of(self.batch, states)

    @cached_property
    def _counted(self) -> CountedModel:
        assert self.states
        return CountedModel.of(self.batch, self.states)

    @property
    def discounts(self) -> Array:
        """Of the reward, and then of each cost."""
        return np.array([self.gamma, *[self.gamma_c] * self.batch.task.cost_count])

    def most_rows(self, heads: int) -> int:
        return MAX_SAMPLE_FLOATS // (self.features.width + len(self.discounts) * heads)

    def draw(self, rows: Array, wanted: int, heads: int, rng: np.random.Generator) -> Array:
        """A sample of up to `wanted` of these rows, which bounds an iteration's time and memory."""
        limit = min(wanted, self.most_rows(heads))
        return rows if len(rows) <= limit else rng.choice(rows, limit, replace=False)


class Fit(NamedTuple):
    family: Family
    curves: Mapping[str, Array] = {}  # columns of a table, with a row per network and iteration
    chosen: Mapping[str, Any] = {}  # the settings that were taken from the data


@dataclass(frozen=True)
class LearnerSettings:
    """The settings under `learner.`. The `_target_` of a file in conf/learner names a subclass."""

    transfers: ClassVar[bool] = False  # whether it can start from a variant of the task
    several_costs: ClassVar[bool] = False  # whether it can learn a task that has them

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        """Why it cannot learn this task, as a phrase to follow its name. `rows` is a sample."""
        if task.actions.continuous:
            return "needs discrete actions, and this task's are continuous. Use auto"
        return None

    def files(self) -> list[Path]:
        """The user's files that decide what it learns."""
        return []

    def threads(self) -> int:
        return 1

    def bytes_needed(self, actions: int) -> float:
        """A rough estimate of the memory that training takes, beside that of the data."""
        return 0.0

    def seconds_needed(self, actions: int) -> float:
        """A rough estimate of the training time on one core, for the time left and clusters."""
        return 15.0


@dataclass(frozen=True)
class Learner(LearnerSettings, ABC):
    """A learner that trains on a fixed batch of transitions, from a simulator or from logs."""

    name: ClassVar[str] = ""  # what a pool calls it
    # Whether it keeps to what logs have tried by itself, so that `offline.caution` is not applied.
    models_logging: ClassVar[bool] = False

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

    def rivals(self, problem: Problem) -> list["Learner"]:
        """The learners to fit in its place, if it pools several."""
        return []

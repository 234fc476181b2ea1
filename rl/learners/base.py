"""What every learner is given, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.kinds import Array
from rl.nets.features import Features
from rl.policy.families import ValueFamily
from rl.policy.team import Family

Device = Literal["cpu", "cuda", "auto"]

MAX_SAMPLE_FLOATS = 2**26
NEARLY_SURE = 0.9


def resolved(device: Device) -> str:
    """Without a GPU, `auto` must give the very numbers of `cpu`."""
    if device == "cpu":
        return device
    from rl.nets.training import pick_device

    return pick_device(device).type


@dataclass(frozen=True)
class Problem:
    batch: Transitions
    features: Features
    seed: int
    gamma: float = 1.0
    gamma_c: float = 1.0
    device: str = "cpu"  # for the compiled loops; any other name is torch's, "cpu:0" included
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    expected: Array | None = None  # a model's (reward, cost, end), in place of what happened
    source: tuple[ValueFamily, int] | None = None  # another task's, and the episodes behind it

    def outcomes(self, rows: Array | slice) -> Array:
        """[n, 3]: the reward, the cost and the chance of an end that targets are made from."""
        if self.expected is not None:
            return self.expected[rows]
        batch = self.batch
        return np.column_stack([batch.reward[rows], batch.cost[rows], batch.ended[rows]])

    @property
    def usable(self) -> Array:
        """The rows that have a target. One that ended by chance shows nothing of what follows."""
        if self.expected is None:
            return np.ones(len(self.batch), bool)
        return ~self.batch.ended | (self.expected[:, 2] >= NEARLY_SURE)

    @cached_property
    def first_rows(self) -> Array:
        """Where the first few episodes start."""
        return np.searchsorted(self.batch.episode, np.arange(min(self.batch.episodes, 256)))

    def draw(self, rows: Array, wanted: int, heads: int, rng: np.random.Generator) -> Array:
        """No more rows than the updates will use, so an iteration's time and memory are bounded."""
        limit = min(wanted, MAX_SAMPLE_FLOATS // (self.features.width + 2 * heads))
        return rows if len(rows) <= limit else rng.choice(rows, limit, replace=False)


class Fit(NamedTuple):
    family: Family
    curves: dict[str, Array]  # columns of a table, with a row per network and iteration
    chosen: dict[str, float | list[float]]  # the settings that were taken from the data


@dataclass(frozen=True)
class Agent:
    """The settings under `learner.`. A file in conf/learner names a subclass."""

    def objection(self, task: Task, rows: Array) -> str | None:
        """Why it cannot learn a task with such observations, in words that follow its name."""
        if task.actions.continuous:
            return "needs discrete actions, and this task's are continuous. Use sac or ppo"
        return None

    def files(self) -> list[Path]:
        """The user's files that decide what it learns."""
        return []

    def threads(self) -> int:
        return 1

    def bytes_needed(self, actions: int) -> float:
        """Roughly, beyond the data."""
        return 0.0

    def seconds_needed(self, actions: int) -> float:
        """Roughly, on one core."""
        return 600.0


@dataclass(frozen=True)
class Learner(Agent, ABC):
    """One that learns from a batch."""

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

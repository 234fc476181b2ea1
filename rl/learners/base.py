"""What every learner is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rl.data.task import Task
from rl.families.base import Family
from rl.learners.declarations import FROM_A_BATCH, Takes
from rl.learners.problem import Problem
from rl.types import Array


class Fit(NamedTuple):
    family: Family
    curves: Mapping[str, Array] = {}  # columns of a table, with a row per network and iteration
    chosen: Mapping[str, Any] = {}  # the settings that were taken from the data


@dataclass(frozen=True)
class Learner:
    """The settings under `learner.`. The `_target_` of a file in conf/learner names a subclass."""

    name: ClassVar[str] = ""  # what a pool calls it
    takes: ClassVar[Takes] = FROM_A_BATCH & ~(Takes.ONNX | Takes.SEVERAL_COSTS)
    calibrates_briefly: ClassVar[bool] = False  # by default, within the steps that training took

    @classmethod
    def lacks(cls, needs: Takes) -> Takes:
        """Which of a run's needs it does not take."""
        return needs & ~cls.takes

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        """What these settings need that the task lacks, as a phrase. `rows` is a sample."""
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
class BatchLearner(Learner, ABC):
    """A learner that trains on a fixed batch of transitions, from a simulator or from logs."""

    # Whether it keeps to what logs have tried by itself, so that `offline.caution` is not applied.
    models_logging: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False  # or else it is given rows drawn by their weights

    @abstractmethod
    def fit_batch(self, problem: Problem) -> Fit: ...

    def members(self, problem: Problem) -> list["BatchLearner"]:
        """The learners to fit. If they are others than itself, they are pooled."""
        return [self]

    def unread(self, members: Sequence["BatchLearner"]) -> list[str]:
        """The keys that it was given, and that none of these members takes."""
        return []

    def with_q_values(self) -> "BatchLearner":
        """The learner that stands for it in transfer, which needs Q-values."""
        return self

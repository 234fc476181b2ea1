"""The one contract of every learner: `fit(source, goal)`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from rl.data.risk import Risk
from rl.data.task import Task
from rl.errors import InputError
from rl.families.base import Family
from rl.families.q_values import with_q_values
from rl.learners.declarations import FROM_A_BATCH, Takes, Uses, in_words, needs_of
from rl.learners.goal import Goal
from rl.learners.problem import Problem
from rl.learners.saved import SavedRun
from rl.learners.source import Source
from rl.types import Array, Columns

SUPPORT_KEYS = ("offline.support", "offline.caution")


class Fit(NamedTuple):
    """A family of policies, and what the report says of how it was learned."""

    family: Family
    curves: Mapping[str, Array] = {}  # columns of a table, with a row per network and iteration
    chosen: Mapping[str, Any] = {}  # the settings that were taken from the data
    unread: tuple[str, ...] = ()  # the keys that it was given, and had no use for
    tables: Mapping[str, Columns] = {}  # further ones, by the name of their file
    saved: SavedRun | None = None  # from which another run can train on


class Workload(NamedTuple):
    """What a learner that plays the simulator itself expects to take."""

    steps: float  # in the simulator
    steps_reported: float  # those of them by whose count calibration sizes itself
    rows_kept: float  # the transitions that it holds in memory


@dataclass(frozen=True)
class Learner(ABC):
    """An algorithm, whose fields are the settings under `learner.`.

    Its class variables declare what it takes and uses. Nothing outside this package looks at its
    class.
    """

    name: ClassVar[str] = ""  # what a pool calls it
    takes: ClassVar[Takes] = FROM_A_BATCH & ~(Takes.ONNX | Takes.SEVERAL_COSTS)
    uses: ClassVar[Uses] = Uses.BATCH | Uses.SIMULATOR
    # Whether it reads the goal's budgets, incumbent and allowance. If not, they do not rerun it.
    is_steered: ClassVar[bool] = True
    has_learning_curve: ClassVar[bool] = False
    lists_candidates: ClassVar[bool] = False  # whether it stands for those of `auto.candidates`
    is_incumbent: ClassVar[bool] = False  # whether it only tunes what the user runs today
    needs_incumbent: ClassVar[bool] = False  # whether it can do nothing without that
    is_quick_on_single_rows: ClassVar[bool] = False  # so that starting jobs would take longer
    plays_in_workers: ClassVar[bool] = True  # its own episodes, if it plays any
    calibrates_briefly: ClassVar[bool] = False  # by default, within the steps that training took

    @abstractmethod
    def fit(self, source: Source, goal: Goal) -> Fit:
        """A family of policies that spans the trade-off between the reward and the costs."""

    @classmethod
    def lacks(cls, needs: Takes) -> Takes:
        """Which of a run's needs it does not take."""
        return needs & ~cls.takes

    @classmethod
    def check_takes(cls, task: Task) -> None:
        """Refuse a task that planning has not seen: a large log, or another learner's source."""
        if missing := cls.lacks(needs_of(task)):
            name = cls.name or cls.__name__
            raise InputError(
                f"{name} does not take {in_words(missing)}. Use another, such as auto."
            )

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        """What these settings need that the task lacks, as a phrase. `rows` is a sample."""
        return None

    def check(self, task: Task, goal: Goal) -> None:  # noqa: B027
        """Raise an `InputError` for what is sure to fail, before any job starts."""

    def separate_fits(self) -> list[Self]:
        """The learners that it stands for, which train apart and whose families are joined."""
        return [self]

    @property
    def variant(self) -> str:
        """What tells it from the others of `separate_fits`, in the name of a job."""
        return ""

    def files(self) -> list[Path]:
        """The user's files that decide what it learns."""
        return []

    def threads(self) -> int:
        """The cores that it trains on."""
        return 1

    def workload(self, task: Task, goal: Goal, episode_steps: float) -> Workload | None:
        """What it takes in the simulator. None stands for one batch, as `collect.` describes it."""
        return None

    def bytes_needed(self, actions: int) -> float:
        """A rough estimate of the memory that training takes, beside that of the data."""
        return 0.0

    def seconds_needed(self, actions: int) -> float:
        """A rough estimate of the training time on one core, for the time left and clusters."""
        return 15.0

    def sized(self, task: Task, goal: Goal) -> Self:
        """The learner with any length of training that it takes from the task settled."""
        return self

    def keys_unread_by(self, learners: Sequence["Learner"]) -> tuple[str, ...]:
        """The keys that it was given to hand on, and that none of these learners takes."""
        return ()

    def with_q_values(self) -> "Learner":
        """The learner that stands for it where Q-values are needed, as in transfer."""
        return self


@dataclass(frozen=True)
class BatchLearner(Learner):
    """A learner that trains on one fixed batch of transitions, from a simulator or from logs."""

    uses = Uses.BATCH
    is_steered = False
    # Whether it keeps to what logs have tried by itself, so that `offline.caution` is not applied.
    models_logging: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False  # or else it is given rows drawn by their weights

    @abstractmethod
    def fit_batch(self, problem: Problem) -> Fit:
        """The algorithm itself."""

    def fit(self, source: Source, goal: Goal) -> Fit:
        self.check_takes(source.task)
        problem = source.problem(goal)
        if problem.batch.weight is not None and not self.takes_weights:
            drawn = problem.batch.representative(len(problem.batch))
            return self.fit(replace(source, transitions=drawn, risk=Risk()), goal)
        if self.models_logging:
            return self.fit_batch(problem)._replace(unread=SUPPORT_KEYS)
        if not problem.batch.task.logged:
            return self.fit_batch(problem)
        support, cautious_problem = source.supported_problem(goal)
        fit = self.fit_batch(cautious_problem)
        if family := with_q_values(fit.family):
            return fit._replace(family=replace(family, support=support))
        return fit

    def with_q_values(self) -> "BatchLearner":
        return self

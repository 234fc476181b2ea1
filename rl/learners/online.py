"""What a learner that interacts is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from annotated_types import Ge, Le, Len

from rl.data.checkpoints import Checkpoints
from rl.data.transitions import Transitions
from rl.envs.base import Environment, Simulator
from rl.kinds import Array, Count, Discount, NonNegative
from rl.learners.base import Agent, Fit
from rl.learners.selection import Library
from rl.policy.team import Family

# A row of the learning curve, by column.
Point = dict[str, float]

ROWS_SHOWN = 50_000  # that a learner without a replay keeps, for the report and for export


@dataclass(frozen=True)
class World:
    env: Environment
    seed: int
    gamma: float = 1.0  # of the totals that the curve shows
    gamma_c: float = 1.0
    device: str = "cpu"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    library: Library | None = None  # the sources to transfer from
    start: Mapping[str, Array] | None = None  # an earlier run's `Trainee.knowledge`
    watcher: Callable[[list[Point]], None] | None = None  # sees the curve whenever it grows

    @cached_property
    def simulator(self) -> Simulator:
        return self.env.open()

    @cached_property
    def judge(self) -> Simulator:
        """Another copy, for the learning curve."""
        return self.env.open()

    def close(self) -> None:
        for name in {"simulator", "judge"} & vars(self).keys():
            getattr(self, name).close()


class Trainee(ABC):
    """An agent in training. Its whole state is arrays: its `knowledge` and its `experience`."""

    @abstractmethod
    def advance(self, until: int) -> None:
        """Interact and learn, up to so many steps in all."""

    @abstractmethod
    def family(self) -> Family | None:
        """The greedy policy, once there is one."""

    @abstractmethod
    def readings(self) -> Point:
        """`updates` and `loss` so far, and any other column of the curve."""

    @abstractmethod
    def batch(self) -> Transitions:
        """The latest transitions."""

    @abstractmethod
    def knowledge(self) -> dict[str, Array]:
        """What makes the policy, and lets it train on: weights, optimisers and scales."""

    @abstractmethod
    def recall(self, knowledge: Mapping[str, Array]) -> None: ...

    @abstractmethod
    def experience(self) -> dict[str, Array]:
        """The rest of a checkpoint: the replay, the counters and the episodes under way."""

    @abstractmethod
    def relive(self, experience: Mapping[str, Array]) -> None: ...

    def selections(self) -> list[tuple[int, Array]]:
        """In transfer: after so many steps, each source's error."""
        return []

    def close(self) -> None:  # noqa: B027
        """Stop any worker processes."""


class Learned(NamedTuple):
    fit: Fit
    batch: Transitions
    progress: dict[str, Array]  # the learning curve, by column
    selections: list[tuple[int, Array]]
    knowledge: dict[str, Array]


@dataclass(frozen=True)
class OnlineLearner(Agent, ABC):
    transfers: ClassVar[bool] = False
    form: ClassVar[tuple[str, ...]] = ()  # the settings that `start_from` must share

    steps: Annotated[Count, Ge(2)] = 50_000
    # Each is a job of its own, which seeks reward - multiplier * cost.
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 100)] = (0.0,)
    discount: Discount = 0.99  # its own, for learning; `gamma` sets what is reported
    evaluations: Annotated[int, Ge(1), Le(1000)] = 20
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 10
    start_from: str | None = None  # a policy folder of the same learner

    @property
    def multiplier(self) -> float:
        """In a job, its only one."""
        (multiplier,) = self.multipliers
        return multiplier

    def shared_with_start(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.form}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def files(self) -> list[Path]:
        from rl.learners.saved import saved_run

        return saved_run(self).files if self.start_from else []

    def rows_kept(self) -> int:
        """How many transitions it holds in memory."""
        return min(self.steps, ROWS_SHOWN)

    @abstractmethod
    def trainee(self, world: World) -> Trainee: ...

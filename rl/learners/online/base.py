"""What a learner that interacts is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple, Self

from annotated_types import Ge, Le, Len

from rl.data.checkpoints import Checkpoints
from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.base import Environment, Simulator
from rl.families.base import Family
from rl.families.rule import RuleFamily
from rl.lab.transfer.selection import SourceLibrary
from rl.learners.base import Fit, LearnerSettings
from rl.learners.declarations import USUAL, Takes
from rl.learners.online.saved import ABOUT, PARAMETERS, Identity, SavedRun, find_run, load_run
from rl.types import Array, Count, Discount, NonNegative

# A row of the learning curve, by column.
Point = dict[str, float]

ROWS_SHOWN = 50_000  # transitions that a learner with no replay buffer keeps for the report


@dataclass(frozen=True)
class OnlineProblem:
    """All that an online learner is given. It opens its simulators when they are first used."""

    env: Environment
    seed: int
    gamma: float = 1.0  # of the totals that the curve shows
    gamma_c: float = 1.0
    device: str = "cpu"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    library: SourceLibrary | None = None  # the sources to transfer from
    start: Mapping[str, Array] | None = None  # an earlier run's `Agent.parameters`
    watcher: Callable[[list[Point]], None] | None = None  # sees the curve whenever it grows
    risk: Risk = field(default_factory=Risk)
    budgets: Sequence[Costs] = ()  # those that the user named, if any
    rule: RuleFamily | None = None  # the user's, tuned

    @cached_property
    def simulator(self) -> Simulator:
        return self.env.open()

    @cached_property
    def eval_simulator(self) -> Simulator:
        """A second copy for the learning curve, so that evaluating disturbs no training episode."""
        return self.env.open()

    def close(self) -> None:
        for name in {"simulator", "eval_simulator"} & vars(self).keys():
            getattr(self, name).close()


class Agent(ABC):
    """An agent in training. Its `parameters` and its `training_state` are all of its state."""

    @abstractmethod
    def train_until(self, until: int) -> None:
        """Interact and learn, until it has taken so many environment steps in all."""

    @abstractmethod
    def family(self) -> Family | None:
        """The greedy policy, once there is one."""

    @abstractmethod
    def training_metrics(self) -> Point:
        """`updates` and `loss` so far, and any other column of the curve."""

    @abstractmethod
    def batch(self) -> Transitions:
        """The latest transitions."""

    @abstractmethod
    def parameters(self) -> dict[str, Array]:
        """The weights, optimiser moments and scales, from which another run can train further."""

    @abstractmethod
    def load_parameters(self, parameters: Mapping[str, Array]) -> None: ...

    @abstractmethod
    def training_state(self) -> dict[str, Array]:
        """The rest of a checkpoint: the replay, the counters and the episodes under way."""

    @abstractmethod
    def load_training_state(self, saved: Mapping[str, Array]) -> None: ...

    def played(self) -> tuple[int, int] | None:
        """The episodes and steps so far, of an agent that stops only between episodes."""
        return None

    def selections(self) -> list[tuple[int, Array]]:
        """In transfer: after so many steps, each source's error."""
        return []

    def close(self) -> None:  # noqa: B027
        """Stop any worker processes."""


class OnlineFit(NamedTuple):
    fit: Fit
    batch: Transitions
    progress: dict[str, Array]  # the learning curve, by column
    selections: list[tuple[int, Array]]
    parameters: dict[str, Array]
    steps: int  # in the simulator, with those of the learning curve
    played: tuple[int, int] | None = None  # see `Agent.played`


@dataclass(frozen=True)
class OnlineLearner(LearnerSettings, ABC):
    """A learner that trains by interacting with a simulator. Its `agent` does the training."""

    takes: ClassVar[Takes] = USUAL | Takes.DISCRETE
    architecture: ClassVar[tuple[str, ...]] = ()  # the settings that `start_from` must match
    keeps_best: ClassVar[bool] = True  # of the learning curve's points, or else the last
    is_steered: ClassVar[bool] = False  # by the settings `budgets`, `risk`, `rule` and `max_steps`

    steps: Annotated[Count, Ge(2)] = 50_000
    # Each has an agent of its own, which maximises reward - multiplier * cost.
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 100)] = (0.0,)
    discount: Discount = 0.99  # its own, for learning; `gamma` sets what is reported
    evaluations: Annotated[int, Ge(1), Le(1000)] = 20
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 10
    start_from: str | None = None  # a policy folder of the same learner

    @property
    def multiplier(self) -> float:
        """The only multiplier. A run trains a separate agent for each of `multipliers`."""
        (multiplier,) = self.multipliers
        return multiplier

    def sized(self, task: Task, allowed: float) -> Self:
        """The learner with its `steps` settled, where training is `allowed` so many in all."""
        return self

    def identity(self) -> Identity:
        values = {name: getattr(self, name) for name in self.architecture}
        plain = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
        return Identity(type(self).__name__, self.multiplier, plain)

    def files(self) -> list[Path]:
        folder = find_run(self.start_from, self.identity()) if self.start_from else None
        return [folder / ABOUT, folder / PARAMETERS] if folder else []

    def starting_point(self) -> SavedRun | None:
        """The saved run that `start_from` names."""
        return load_run(find_run(self.start_from, self.identity())) if self.start_from else None

    def rows_kept(self) -> int:
        """How many transitions it holds in memory."""
        return min(self.steps, ROWS_SHOWN)

    @abstractmethod
    def agent(self, problem: OnlineProblem) -> Agent: ...

"""An online learner's state while it trains, and all that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rl.data.checkpoints import Checkpoints
from rl.data.context import Workers
from rl.data.costs import Costs
from rl.data.transitions import Transitions
from rl.envs.base import Environment, Simulator
from rl.families.base import Family
from rl.learners.goal import Curve, Point
from rl.learners.pacing import Pacer
from rl.rollouts.runner import Runner
from rl.types import Array, Columns


@dataclass(frozen=True)
class OnlineProblem:
    """All that an online learner is given. It opens its simulators when they are first used."""

    env: Environment
    seed: int
    gamma: float = 1.0  # of the totals that the curve shows
    gamma_c: float = 1.0
    device: str = "cpu"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    start: Mapping[str, Array] | None = None  # an earlier run's `Agent.parameters`
    watcher: Callable[[Curve], None] | None = None
    budgets: Sequence[Costs] = ()  # those that the user named, if any
    incumbent: Family | None = None
    workers: Workers = 1
    max_steps: int | None = None  # of the whole run
    pacer: Pacer = field(default_factory=Pacer)

    @cached_property
    def runner(self) -> Runner:
        """It plays whole episodes, in any workers: those of the learning curve, and an agent's."""
        return Runner(self.env, self.workers, self.max_steps)

    @cached_property
    def simulator(self) -> Simulator:
        """For an agent that learns between single steps, whose episodes the curve leaves alone."""
        return self.env.open()

    @property
    def eval_simulator(self) -> Simulator:
        """One in which no episode is under way."""
        return self.runner.simulator

    def close(self) -> None:
        for name in {"simulator", "runner"} & vars(self).keys():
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

    def end_at(self, steps: int) -> None:  # noqa: B027
        """Training will end at so many steps after all, so any schedule should too."""

    def played(self) -> tuple[int, int] | None:
        """The episodes and steps so far, of an agent that stops only between episodes."""
        return None

    def chosen(self) -> dict[str, object]:
        """What it took from the data, for the report."""
        return {}

    def tables(self) -> dict[str, Columns]:
        """Further tables for the report, by the name of their file."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Stop any worker processes."""

"""The interfaces of a task: the settings that describe it, and the simulator or logs behind it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rl.data.extras import Extras
from rl.data.findings import Fault, Findings
from rl.data.model import FiniteModel
from rl.data.object_graph import State
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.data.transitions import FurtherRows, Transitions
from rl.envs.scenarios import Entry, Scenarios
from rl.errors import InputError
from rl.types import MAX_HORIZON, Array

Script = Callable[[Array], Array]  # a fixed player, from observation rows to actions


def check_length(steps: int) -> None:
    """Refuse an episode that has run for so many steps that it may never end."""
    if steps == MAX_HORIZON:
        raise InputError(
            f"An episode ran for {MAX_HORIZON:,} steps without ending. "
            "Set env.horizon to the number of steps in an episode."
        )


class Step(NamedTuple):
    """What one step did, with a row per running episode."""

    observation: Array
    allowed: Array
    reward: Array
    cost: Array  # [n, costs]
    ended: Array  # a true end, the horizon included
    over: Array  # ended, or cut


class SoloStep(NamedTuple):
    observation: Array  # one row
    allowed: Array
    reward: float
    cost: float
    ended: bool
    over: bool


class Simulator(ABC):
    """Steps many episodes together. Those that are over leave the batch."""

    task: Task
    capacity: int  # how many episodes to run at once
    steps_idle_copies: bool = False  # those that play no episode, whose steps nothing counts
    seeds_each_episode: bool = False  # it heeds `assign`, so a batch may be cut anywhere
    is_model: bool = False  # of another simulator, whose pace its own says nothing of
    has_failed: bool = False  # the first episode ended in a failure that counts at the most cost
    failures: int = 0  # how many episodes have ended so
    scenarios: Scenarios | None = None  # those that its episodes play, if the user listed any

    @abstractmethod
    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The first observations, and the actions allowed there."""

    @abstractmethod
    def step(self, actions: Array) -> Step: ...

    def assign(self, numbers: range, seeds: Sequence[int]) -> None:  # noqa: B027
        """Be told which episodes the next `reset` begins: their numbers and their seeds."""

    def choose_scenarios(self, scenarios: Array) -> None:  # noqa: B027
        """Be told which of `scenarios` each episode of the next `reset` plays."""

    def choose_options(self, options: Sequence[Entry]) -> None:  # noqa: B027
        """Be told the options that the user's `reset` gets for each episode of the next one."""

    def examine(
        self, brief: bool = True, known: Findings | None = None, most_steps: float = inf
    ) -> Findings:
        """The assumptions that a trial finds broken. From now on, those are repaired that can be.

        A `brief` trial takes few steps, and never more than `most_steps`. There is none if its
        findings are `known`, or if the run has them already.
        """
        return Findings()

    @property
    def shares_state(self) -> bool:
        """Whether two of them in one process may disturb each other."""
        return self.examine().plays_alone

    @property
    def remembers(self) -> bool:
        """Whether an episode depends on those before it."""
        return self.examine().has(Fault.REMEMBERS)

    def state(self) -> State:
        """All that the user's code behind the first episode holds."""
        return {}

    def first_env(self) -> Any:
        """The Gymnasium environment behind the first episode, if there is one."""
        return None

    def time_a_build(self) -> float:
        """The seconds that one more instance of the user's environment takes to build."""
        return 0.0

    def use_a_new_instance(self) -> None:  # noqa: B027
        """Play the first episode on an instance that has never played, and is not kept."""

    def seed_only(self, episodes: float) -> None:  # noqa: B027
        """From now on, only so many episodes of each instance are given a seed."""

    def observations(self) -> list[Any] | None:
        """The running episodes', as a user's environment gave them. None where rows hold all."""
        return None

    def extras(self) -> list[Extras] | None:
        """The running episodes' latest `info` and their `env`, as far as there are such things."""
        return None

    def step_one(self, action: Any) -> SoloStep:
        """`step` for a batch of one episode, with plain numbers in place of arrays."""
        rows, allowed, *signals = self.step(np.array([action]))
        return SoloStep(rows, allowed, *(signal.item() for signal in signals))

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        """For hindsight replay: the reward of reaching each `achieved` goal, given `desired`."""
        raise NotImplementedError

    def info(self) -> Mapping[str, Array]:
        """What the task says, beside the observation, of each episode that is running."""
        return {}

    def frame(self) -> Array | str | None:
        """A picture or text of the first episode, from a simulator opened to render."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever the simulator holds."""


@dataclass(frozen=True)
class FloorPlan:
    """A task whose observation is a position (x, y), drawn as unit cells [row, column]."""

    wall: Array
    reward: Array
    cost: Array
    moves: Array  # [actions, 2]


@dataclass(frozen=True)
class Source:
    """The settings under `env.`. A file in conf/env names a subclass."""

    batched: ClassVar[bool] = True  # steps are cheap, so there is no use in worker processes

    def files(self) -> list[Path]:
        """The user's files that decide what this task does."""
        return []

    def reference(self) -> Reference | None:
        """The best undiscounted frontier, where it is known from elsewhere."""
        return None

    def model(self) -> FiniteModel | None:
        """The exact dynamics, where they are finite and known."""
        return None

    def baselines(self) -> Mapping[str, Script]:
        """Players that the report shows for comparison."""
        return {}

    def floor_plan(self) -> FloorPlan | None:
        return None


@dataclass(frozen=True)
class Environment(Source, ABC):
    @property
    def exogenous_columns(self) -> tuple[int | str, ...] | None:
        """The observed columns that no action affects, if the user has named them."""
        return None

    @property
    def keeps_to_prices(self) -> bool:
        """Whether no step can cost more than its action's price, where there are prices."""
        return True

    @abstractmethod
    def open(self, render: bool = False) -> Simulator: ...


class LoggedData(NamedTuple):
    batch: Transitions
    notes: list[str]  # what the reader decided, for the user to check
    warnings: tuple[str, ...] = ()  # what it left out
    further: FurtherRows | None = None  # the other rows of a table, if the batch is a sample of it


@dataclass(frozen=True)
class LogSource(Source, ABC):
    """A task known only from logs."""

    @abstractmethod
    def read(self) -> LoggedData: ...

    def read_or_sample(self) -> LoggedData:
        """The logs or, if they are too many and that loses little, a sample."""
        return self.read()

    @property
    def can_sample(self) -> bool:
        return False

    @cached_property
    def data(self) -> LoggedData:
        """The logs, read once for the checks and for the run."""
        return self.read_or_sample()

    def size(self) -> int:
        """In bytes, as stored."""
        return sum(file.stat().st_size for file in self.files())

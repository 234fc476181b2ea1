"""What a learner that interacts is given, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from rl.data.checkpoints import Checkpoints
from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.kinds import Array, Count
from rl.learners.base import Agent, Fit
from rl.learners.selection import Library


@dataclass(frozen=True)
class World:
    simulator: Simulator
    judge: Simulator  # another copy, for the learning curve
    seed: int
    gamma: float = 1.0  # of the totals that the curve shows
    gamma_c: float = 1.0
    device: str = "cpu"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    library: Library | None = None  # the sources to transfer from


class Learned(NamedTuple):
    fit: Fit
    batch: Transitions  # what the replay held at the end
    progress: dict[str, Array]  # columns: steps, reward, cost, gate
    selections: list[tuple[int, Array]]  # after so many steps, each source's error


@dataclass(frozen=True)
class OnlineLearner(Agent, ABC):
    steps: Count = 50_000

    def rows_kept(self) -> int:
        """How many transitions it holds in memory."""
        return self.steps

    @abstractmethod
    def interact(self, world: World) -> Learned: ...

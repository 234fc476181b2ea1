"""What every learner is given, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rl.data.checkpoints import Checkpoints
from rl.data.transitions import Transitions
from rl.kinds import Array
from rl.nets.features import Features
from rl.policy.families import Family

Device = Literal["cpu", "cuda", "auto"]


@dataclass(frozen=True)
class Problem:
    batch: Transitions
    features: Features
    seed: int
    gamma: float = 1.0
    gamma_c: float = 1.0
    device: Device = "cpu"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)


class Fit(NamedTuple):
    family: Family
    curves: dict[str, Array]  # columns of a table, with a row per network and iteration
    chosen: dict[str, float | list[float]]  # the settings that were taken from the data


@dataclass(frozen=True)
class Learner(ABC):
    """The settings under `learner.`. A file in conf/learner names a subclass."""

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

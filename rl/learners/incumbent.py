"""Learners whose policies are variants of what the user runs today."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from rl.errors import InputError
from rl.learners.base import Fit, Learner
from rl.learners.declarations import Takes, Uses
from rl.learners.goal import Goal
from rl.learners.source import Source

ANY_TASK = ~(Takes.ONNX | Takes.TRANSFER | Takes.LATENT)


@dataclass(frozen=True)
class IncumbentTuner(Learner):
    """It tunes the user's code. A run fits it first, and its family joins the others' goal."""

    takes = ANY_TASK
    uses = Uses.SIMULATOR
    is_incumbent = True

    @property
    @abstractmethod
    def has_parameters(self) -> bool:
        """Whether there is anything to tune."""

    @abstractmethod
    def load(self) -> Any:
        """The user's code, which a stored family needs again."""

    @abstractmethod
    def check_code(self) -> None:
        """Raise an `InputError` if the code cannot be tuned with these settings."""

    @abstractmethod
    def holding(self, code: str) -> Self:
        """The tuner of a Python caller's object, which the settings can only name."""


@dataclass(frozen=True)
class IncumbentAlone(Learner):
    """The choice to learn nothing beyond the tuned incumbent."""

    takes = ANY_TASK
    uses = Uses.SIMULATOR
    is_incumbent = True
    needs_incumbent = True

    def fit(self, source: Source, goal: Goal) -> Fit:
        if goal.incumbent is None:
            raise InputError("This learner only returns the goal's incumbent, and there is none.")
        return Fit(goal.incumbent)

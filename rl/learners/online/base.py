"""What a learner that interacts is given, and what it hands back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Self

from annotated_types import Ge, Le, Len

from rl.data.task import Task
from rl.learners.base import Learner
from rl.learners.declarations import USUAL, Takes
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.saved import ABOUT, PARAMETERS, Identity, SavedRun, find_run, load_run
from rl.types import Count, Discount, NonNegative

ROWS_SHOWN = 50_000  # transitions that a learner with no replay buffer keeps for the report


@dataclass(frozen=True)
class OnlineLearner(Learner, ABC):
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

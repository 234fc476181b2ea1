"""What a learner is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.task import Task
from rl.families.base import Family
from rl.rollouts.allowances import steps_for

# Beside a learner, tuning what the user runs today takes this share of the training's steps.
INCUMBENT_SHARE = 0.25

# A row of a learning curve, by column.
Point = dict[str, float]


class Curve(NamedTuple):
    """A learning curve so far."""

    points: list[Point]
    total_steps: int  # at which it will end
    multiplier: float  # of the cost, in what the learner maximises


@dataclass(frozen=True, eq=False)
class Goal(Context):
    """The budgets, the allowance of steps and any incumbent, beside the seed and the discounts."""

    budgets: Sequence[Costs] = ()  # those that the user named, if any
    incumbent: Family | None = None  # what the user runs today, tuned
    share: float = 1.0  # of the steps that the whole run has for training
    watcher: Callable[[Curve], None] | None = None  # sees a learning curve whenever it grows

    def allowed_steps(self, task: Task) -> float:
        """The most steps that this fit may take in the simulator, or infinity."""
        return self.share * steps_for("training", self.max_steps, task)

    def for_part(self, name: str, share: float = 1.0) -> Self:
        """The goal of a further fit inside this one, with a share of its steps.

        Its checkpoints are kept apart, under `name`.
        """
        checkpoints = self.checkpoints.under(name)
        return replace(self, checkpoints=checkpoints, share=self.share * share, watcher=None)

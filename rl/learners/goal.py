"""What a learner is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.task import Task
from rl.families.base import Family
from rl.learners.pacing import Pacer
from rl.rollouts.allowances import allowed_steps

# Beside a learner, tuning what the user runs today takes this share of the training's steps.
INCUMBENT_SHARE = 0.25
# Under a cap of so few steps, a network seldom gains more than tuning does.
FEW_STEPS = 300_000
INCUMBENT_SHARE_OF_FEW = 0.5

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
    incumbent_worst: Costs = (0.0,)  # the costs of the worst episode in its tuning
    share: float = 1.0  # of the steps that the whole run has for training
    watcher: Callable[[Curve], None] | None = None  # sees a learning curve whenever it grows
    pacer: Pacer = field(default_factory=Pacer)  # it may end the fit's loops early

    def allowed_steps(self, task: Task) -> float:
        """The most steps that this fit may take in the simulator, or infinity."""
        return self.share * allowed_steps("training", self, task)

    def for_part(self, name: str, share: float = 1.0) -> Self:
        """The goal of a further fit inside this one, with a share of its steps.

        Its checkpoints are kept apart, under `name`.
        """
        checkpoints = self.checkpoints.under(name)
        return replace(self, checkpoints=checkpoints, share=self.share * share, watcher=None)


def incumbent_share(max_steps: int | None, has_parameters: bool) -> float:
    """The share of the training's steps that tunes an incumbent beside a learner."""
    has_few_steps = max_steps is not None and max_steps < FEW_STEPS
    return INCUMBENT_SHARE_OF_FEW if has_few_steps and has_parameters else INCUMBENT_SHARE

"""The settings of `mppo`."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from annotated_types import Ge, Le, Len

from rl.data.task import Task
from rl.learners.online.base import ROWS_SHOWN, OnlineLearner
from rl.types import Count, Discount, NonNegative, Positive, Probability, Width

STEPS_PER_ROOT_OF_HORIZON, USUAL_STEPS = 76_000, (250_000, 2_800_000)
USUAL_HORIZON = 200  # where a task states none


def usual_steps(task: Task) -> float:
    horizon = task.horizon or USUAL_HORIZON
    return float(np.clip(STEPS_PER_ROOT_OF_HORIZON * horizon**0.5, *USUAL_STEPS))


@dataclass(frozen=True)
class MppoSettings(OnlineLearner):
    """The defaults were set by hand on the tasks of benchmarks/long_episodes.py."""

    steps: Annotated[Count, Ge(2)] | None = None  # type: ignore[assignment]
    discount: Discount | None = None  # type: ignore[assignment]
    evaluations: Annotated[int, Ge(1), Le(1000)] = 10
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 2
    hidden: Annotated[tuple[Width, ...], Len(1, 16)] = (64, 64)
    learning_rate: Positive = 2e-3  # it falls to 0, as the entropy bonus does
    entropy_bonus: NonNegative = 0.01
    round_steps: Annotated[int, Ge(1), Le(1_000_000)] = 4096  # played between two updates
    n_epochs: Annotated[int, Ge(1), Le(100)] = 4
    batch_size: Annotated[int, Ge(2), Le(65_536)] = 512
    gae_lambda: Probability = 0.9
    clip_range: Positive = 0.2
    heads: Annotated[int, Ge(2), Le(201)] = 21  # for each cost, the settings to calibrate

    def sized(self, task: Task, allowed: float) -> Self:
        horizon, usual = task.horizon or USUAL_HORIZON, usual_steps(task)
        curve = (self.evaluations + 1) * self.evaluation_episodes * horizon
        return replace(self, steps=self.steps or max(2, int(min(usual, allowed - curve))))

    def rows_kept(self) -> int:
        return min(self.steps or ROWS_SHOWN, ROWS_SHOWN)

    def seconds_needed(self, actions: int) -> float:
        return (self.steps or 0) * 2e-5

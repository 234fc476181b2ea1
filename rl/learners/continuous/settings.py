"""What `msac` and `miql` share: their settings, and the scale on which they see the multiplier.

A network is told a position from 0 to 1, which stands for a multiplier on a fixed, wide log scale.
Rewards and costs are divided by their usual sizes, so that one scale serves any task.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le, Len, Lt

from rl.data.transitions import Transitions
from rl.learners.base import Learner
from rl.types import Array, Count, Discount, Positive, Width

# All of these, and the defaults below, were set by hand on Pendulum and the two
# Bullet-Safety-Gym circles.
SMALL_MULTIPLIER, LARGEST_MULTIPLIER = 0.1, 60.0
INPUT_RANGE = 6.0  # of the position as a network's input, where other inputs have a spread of 1
POSITIONS = np.linspace(0, 1, 33)


@dataclass(frozen=True)
class ConditionedSettings(Learner):
    calibrates_briefly = True

    hidden: Annotated[tuple[Width, ...], Len(1, 16)] = (128, 128)
    learning_rate: Positive = 1e-3
    batch_size: Annotated[int, Ge(2), Le(65_536)] = 256
    discount: Discount = 0.97  # its own, for learning; `gamma` sets what is reported
    return_steps: Annotated[int, Ge(1), Le(100)] = 3
    tau: Annotated[Positive, Le(1)] = 0.01  # how fast the target critics follow
    heads: Annotated[int, Ge(2), Le(201)] = 13  # the multipliers that calibration measures


@dataclass(frozen=True)
class MsacSettings(ConditionedSettings):
    steps: Annotated[Count, Ge(2)] = 150_000
    updates_per_step: Annotated[Positive, Le(64)] = 0.33
    warmup: Count = 2000  # random steps, which also set the scale of the observations
    capacity: Count = 1_000_000


@dataclass(frozen=True)
class MiqlSettings(ConditionedSettings):
    updates: Count = 24_000
    expectile: Annotated[float, Ge(0.5), Lt(1)] = 0.8  # at 0.5 it values the logging policy
    sharpness: Positive = 3.0  # of the imitation's weights, per standard deviation of the advantage


def multiplier_at(position: Any) -> Any:
    return SMALL_MULTIPLIER * ((1 + LARGEST_MULTIPLIER / SMALL_MULTIPLIER) ** position - 1)


def condition_at(position: Any) -> Any:
    return INPUT_RANGE * (position - 0.5)


def signal_sizes(batch: Transitions) -> Array:
    """The root mean square of a step's reward, and of its cost in the steps that have one."""
    squares = (batch.reward**2).mean(), (batch.cost**2).sum() / max(1, np.count_nonzero(batch.cost))
    return np.sqrt([each or 1.0 for each in squares])


def shares_of_trade_off(costs: Array) -> Array:
    """From the cost at each of `POSITIONS`, the share of training to spend below each.

    Most goes to where the cost changes, in either direction, since it need not be monotone. Where
    only the reward falls, more caution serves no budget.
    """
    changes = np.abs(np.diff(costs))
    changes /= max(changes.sum(), 1e-9)
    reached = np.append(0, np.cumsum(0.4 / len(changes) + 0.6 * changes))
    return reached / reached[-1]

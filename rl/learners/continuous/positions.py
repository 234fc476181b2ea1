"""The scale on which the networks of `msac` and `miql` see the multiplier.

A network is told a position from 0 to 1, which stands for a multiplier on a fixed, wide log scale.
Rewards and costs are divided by their usual sizes, so that one scale serves any task.
"""

import numpy as np

from rl.data.transitions import Transitions
from rl.learners.continuous.settings import ConditionedTuning
from rl.types import Array

GRID = np.linspace(0, 1, 33)  # the positions at which the shares of training are stored


def multiplier_at(position: Array, tuning: ConditionedTuning) -> Array:
    """The [n] multipliers that [n] positions stand for, where the signals have unit size."""
    growth = 1 + tuning.max_multiplier / tuning.small_multiplier
    return tuning.small_multiplier * (growth**position - 1)


def condition_at(position: Array, tuning: ConditionedTuning) -> Array:
    """[n] positions as a network's input."""
    return tuning.condition_range * (position - 0.5)


def signal_sizes(batch: Transitions) -> Array:
    """[2]: the root mean square of a step's reward, and of its cost in the steps that have one."""
    reward_square = (batch.reward**2).mean()
    cost_square = (batch.cost**2).sum() / max(1, np.count_nonzero(batch.cost))
    return np.sqrt([reward_square or 1.0, cost_square or 1.0])


def shares_of_trade_off(costs: Array, uniform_share: float) -> Array:
    """From the cost at each position of `GRID`, the share of training to spend below each.

    Most goes to where the cost changes, in either direction, since it need not be monotone. Where
    only the reward falls, more caution serves no budget.
    """
    changes = np.abs(np.diff(costs))
    changes /= max(changes.sum(), 1e-9)
    shares = uniform_share / len(changes) + (1 - uniform_share) * changes
    cumulative = np.append(0, np.cumsum(shares))
    return cumulative / cumulative[-1]

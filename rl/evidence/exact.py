"""Exact answers for finite tasks whose model is known."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from rl.data.costs import Costs
from rl.data.model import FiniteModel
from rl.ops.bellman import COSTS, REWARD
from rl.ops.frontier import ValueAt, frontier_points
from rl.ops.linear_program import generate_columns
from rl.ops.mixture import upper_hull
from rl.types import Array

MAIN_CORNERS = 24  # enough for a smooth line in the report


@dataclass(frozen=True)
class Solver:
    """Exact values of a model: the reward and then each cost, expected over a whole episode."""

    model: FiniteModel
    gamma: float = 1.0
    gamma_c: float = 1.0

    def frontier(self) -> tuple[Array, Array]:
        """The cost and reward of the optimum's corners for one cost, by backward induction."""
        return corners_of(self.greedy, self._units)

    def corners_for(self, budgets: Iterable[Costs]) -> tuple[Array, Array]:
        """The costs and reward of the main corners, and of all that these budgets' optima mix."""
        known = frontier_points(self.greedy, self._units, MAIN_CORNERS)
        for budget in budgets:
            generate_columns(self.greedy, known, np.array(budget))
        points = np.array(list(known.values()))
        return points[:, COSTS], points[:, REWARD]

    def value_of(self, policy: Array) -> Array:
        """The value of action probabilities that broadcast to [steps, states, actions]."""
        probabilities = np.broadcast_to(policy, (self.model.horizon, *self.model.reward.shape))
        values = np.zeros_like(self._signals()[0, :, 0])
        for signals, probability in zip(self._signals()[::-1], probabilities[::-1], strict=True):
            values = np.einsum("sa,sav->sv", probability, signals + self.model.transition @ values)
        return self.model.start @ values

    def greedy(self, multiplier: Array) -> Array:
        """The value of the policy of greatest reward - multiplier * cost."""
        every, weights = self._signals(), np.append(1, -multiplier)
        values = np.zeros_like(every[0, :, 0])
        for signals in every[::-1]:
            q = signals + self.model.transition @ values
            values = q[np.arange(len(q)), (q @ weights).argmax(axis=1)]
        return self.model.start @ values

    @property
    def _units(self) -> Array:
        return np.abs(self._signals()).max(axis=(0, 1, 2))

    def _signals(self) -> Array:
        """[steps, states, actions, 1 + costs], discounted to the start of the episode."""
        signals = np.dstack([self.model.reward, self.model.cost])
        each = [self.gamma, *[self.gamma_c] * (signals.shape[2] - 1)]
        return np.power(each, np.arange(self.model.horizon)[:, None])[:, None, None] * signals


def corners_of(greedy: ValueAt, units: Array, limit: float = inf) -> tuple[Array, Array]:
    """The cost and reward of a frontier's corners for one cost, by rising cost."""
    reward, cost = np.array(list(frontier_points(greedy, units, limit).values())).T
    corners = upper_hull(cost, reward)
    return cost[corners], reward[corners]

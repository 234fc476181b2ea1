"""Exact answers for finite tasks whose model is known."""

from dataclasses import dataclass

import numpy as np

from rl.data.model import FiniteModel
from rl.ops.bellman import COST, REWARD
from rl.ops.chords import frontier_points
from rl.ops.mixture import mixture_values, upper_hull
from rl.types import Array


@dataclass(frozen=True)
class Solver:
    """Values are (reward, cost) pairs, expected over a whole episode."""

    model: FiniteModel
    gamma: float = 1.0
    gamma_c: float = 1.0

    def optimum(self, budget: float) -> float | None:
        """The most reward within the budget, or None if no policy keeps to it.

        A linear program over how often each action is taken in each state at each step.
        """
        from scipy import sparse
        from scipy.optimize import linprog

        model, (states, actions) = self.model, self.model.reward.shape
        leaving = sparse.kron(sparse.eye(states), np.ones((1, actions)))
        arriving = model.transition.reshape(-1, states).T
        flow = sparse.kron(sparse.eye(model.horizon), leaving)
        flow -= sparse.kron(sparse.eye(model.horizon, k=-1), arriving)
        reward, cost = self._signals().reshape(-1, 2).T
        # The solver's tolerances are absolute.
        reward_unit, cost_unit = np.abs(reward).max() or 1, np.abs(cost).max() or 1
        solution = linprog(
            -reward / reward_unit,
            A_ub=[cost / cost_unit],
            b_ub=[budget / cost_unit],
            A_eq=flow,
            b_eq=np.pad(model.start, (0, states * (model.horizon - 1))),
        )
        return float(-solution.fun * reward_unit) if solution.success else None

    def frontier(self) -> tuple[Array, Array]:
        """The cost and reward of the optimum's corners, by backward induction."""
        found = frontier_points(self._greedy, np.abs(self._signals()).max(axis=(0, 1, 2)))
        reward, cost = np.array(list(found.values())).T
        corners = upper_hull(cost, reward)
        return cost[corners], reward[corners]

    def value_of(self, policy: Array) -> Array:
        """The value of action probabilities that broadcast to [steps, states, actions]."""
        chances = np.broadcast_to(policy, (self.model.horizon, *self.model.reward.shape))
        values = np.zeros((len(self.model.start), 2))
        for signals, chance in zip(self._signals()[::-1], chances[::-1], strict=True):
            values = np.einsum("sa,sav->sv", chance, signals + self.model.transition @ values)
        return self.model.start @ values

    def budgeted_value_iteration(self, grid: Array) -> Array:
        """The value, [budgets, 2], of starting with each budget on a rising grid.

        This is what `bftq` approximates. It hands one budget to all next states, so it can fall
        short of `optimum` where outcomes are random.
        """
        model, states = self.model, len(self.model.start)
        signals = np.stack([model.reward, model.cost], axis=-1)[:, :, None]
        values = np.zeros((states, len(grid), 2))
        for _ in range(model.horizon):
            following = np.einsum("san,nbv->sabv", model.transition, values)
            q = (signals + following * (self.gamma, self.gamma_c)).reshape(states, -1, 2)
            values = mixture_values(q[..., COST], q[..., REWARD], np.tile(grid, (states, 1)))
        return np.einsum("s,sbv->bv", model.start, values)

    def _signals(self) -> Array:
        """[steps, states, actions, 2], discounted to the start of the episode."""
        discounts = np.power([self.gamma, self.gamma_c], np.arange(self.model.horizon)[:, None])
        signals = np.stack([self.model.reward, self.model.cost], axis=-1)
        return discounts[:, None, None] * signals

    def _greedy(self, multiplier: float) -> Array:
        values = np.zeros((len(self.model.start), 2))
        for signals in self._signals()[::-1]:
            q = signals + self.model.transition @ values
            values = q[np.arange(len(q)), (q @ (1, -multiplier)).argmax(axis=1)]
        return self.model.start @ values

"""Exact answers for finite tasks whose model is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.model import FiniteModel
from rl.data.risk import Risk
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.chords import frontier_points
from rl.ops.linear_program import generate_columns
from rl.ops.mixture import mixture_values, upper_hull
from rl.policy.totals import Levels
from rl.types import Array

MOST_CORNERS = 60  # under a limit; the longest chords are split first, so the rest add little


@dataclass(frozen=True)
class Solver:
    """Values are the reward and then each cost, expected over a whole episode."""

    model: FiniteModel
    gamma: float = 1.0
    gamma_c: float = 1.0

    def optimum(self, budget: Costs) -> float | None:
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
        reward, *costs = self._signals().reshape(-1, 1 + np.size(budget)).T
        # The solver's tolerances are absolute.
        reward_unit, *units = (np.abs(signal).max() or 1 for signal in (reward, *costs))
        solution = linprog(
            -reward / reward_unit,
            A_ub=np.array(costs) / np.array(units)[:, None],
            b_ub=np.divide(budget, units),
            A_eq=flow,
            b_eq=np.pad(model.start, (0, states * (model.horizon - 1))),
        )
        return float(-solution.fun * reward_unit) if solution.success else None

    def frontier(self) -> tuple[Array, Array]:
        """For one cost: the cost and reward of the optimum's corners, by backward induction."""
        return _corners(self.greedy, np.abs(self._signals()).max(axis=(0, 1, 2)))

    def corners_for(self, budgets: Sequence[Costs]) -> tuple[Array, Array]:
        """For several costs: the costs and reward of the corners that these budgets' optima mix."""
        free = np.zeros(len(np.ravel(budgets[0])))
        known = {tuple(free.tolist()): self.greedy(free)}
        for budget in budgets:
            generate_columns(self.greedy, known, np.array(budget))
        points = np.array(list(known.values()))
        return points[:, COSTS], points[:, REWARD]

    def value_of(self, policy: Array) -> Array:
        """The value of action probabilities that broadcast to [steps, states, actions]."""
        chances = np.broadcast_to(policy, (self.model.horizon, *self.model.reward.shape))
        values = np.zeros_like(self._signals()[0, :, 0])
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

    def greedy(self, multiplier: Array | float) -> Array:
        """The value of the policy of greatest reward - multiplier * cost."""
        every, weights = self._signals(), np.append(1, -multiplier)
        values = np.zeros_like(every[0, :, 0])
        for signals in every[::-1]:
            q = signals + self.model.transition @ values
            values = q[np.arange(len(q)), (q @ weights).argmax(axis=1)]
        return self.model.start @ values

    def _signals(self) -> Array:
        """[steps, states, actions, 1 + costs], discounted to the start of the episode."""
        signals = np.dstack([self.model.reward, self.model.cost])
        each = [self.gamma, *[self.gamma_c] * (signals.shape[2] - 1)]
        return np.power(each, np.arange(self.model.horizon)[:, None])[:, None, None] * signals


def limited_frontier(solver: Solver, risk: Risk, safest: bool = True) -> tuple[Array, Array] | None:
    """The optimum's corners under a limit, or None where the model cannot give them exactly.

    Past the limit it plays for the least cost or, without `safest`, however it likes.
    """
    model, levels = solver.model, _whole_levels(solver.model, risk)
    if not (levels and model.branches):
        return None
    (chance, following, cost), passed = model.branches, levels.passed
    position, derived = levels.after(np.arange(passed + 1), cost[..., None])
    after, states = (following[..., None], position.astype(int)), np.arange(len(model.start))

    def greedy(multiplier: float) -> Array:
        values, to_come = np.zeros((len(states), passed + 1, 2)), np.zeros(len(states))
        for step in reversed(range(model.horizon)):
            q = np.einsum("sab,sablv->salv", chance, values[after])
            q[..., REWARD] += solver.gamma**step * model.reward[..., None]
            q[..., COST] += np.einsum("sab,sabl->sal", chance, derived)
            worth, plain = q @ (1, -multiplier), model.cost + model.transition @ to_come
            to_come = plain.min(axis=1)
            if safest:
                worth[plain > to_come[:, None] + 1e-9 * plain.max(), passed] = -np.inf
            values = q[states[:, None], worth.argmax(axis=1), np.arange(passed + 1)]
        return model.start @ values[:, 0]

    return _corners(greedy, (np.abs(model.reward).max(), derived.max()), MOST_CORNERS)


def _whole_levels(model: FiniteModel, risk: Risk) -> Levels | None:
    if not model.branches:
        return None
    levels = Levels.of(risk, model.branches.cost)
    position = levels.after(np.arange(levels.passed), model.branches.cost[..., None])[0]
    return None if (position % 1).any() else levels


def _corners(
    greedy: Callable[[float], Array], units: Any, limit: float = inf
) -> tuple[Array, Array]:
    reward, cost = np.array(list(frontier_points(greedy, units, limit).values())).T
    corners = upper_hull(cost, reward)
    return cost[corners], reward[corners]

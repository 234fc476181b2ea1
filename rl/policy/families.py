"""Families of policies, each indexed by a knob. Every learner returns one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rl.data.task import Task
from rl.kinds import Array
from rl.nets.features import Features
from rl.nets.q_function import QFunction
from rl.ops.bellman import COST, REWARD, least_budget, penalised_values, points
from rl.ops.mixture import draw_mixture


@dataclass(frozen=True)
class Family(ABC):
    """Methods take a row per episode. `q` comes from `values`, and `uniform` is random draws."""

    task: Task
    features: Features
    q_functions: tuple[QFunction, ...]

    def values(self, rows: Array, step: Array) -> Array:
        """[n, actions, heads, 2]: (reward, cost) from here to the end of the episode."""
        inputs, time = self.features(rows, step), self.features.time(step)
        each = [q(inputs, time) for q in self.q_functions]
        return each[0] if len(each) == 1 else np.concatenate(each, axis=2)

    @property
    @abstractmethod
    def knobs(self) -> Array:
        """The settings that calibration measures."""

    @abstractmethod
    def label(self, setting: int) -> str: ...

    @abstractmethod
    def options(self, q: Array, allowed: Array) -> tuple[Array, Array]:
        """The cost and reward, each [n, m], of the points that a budget chooses among."""

    @abstractmethod
    def knob_for(self, q: Array, allowed: Array, budget: Array, uniform: Array) -> Array:
        """The knob that keeps to `budget` from here on, by the network's own estimate."""

    @abstractmethod
    def decide(
        self, q: Array, allowed: Array, knob: Array, step: int, uniform: Array
    ) -> tuple[Array, Array]:
        """The action, and the knob for the next step."""

    def wander(self, knob: Array, uniform: Array) -> Array:
        """The knob that follows a random, exploring action."""
        return knob


@dataclass(frozen=True)
class MultiplierFamily(Family):
    """Head k is greedy for reward - multipliers[k] * cost. The knob is the head's number."""

    multipliers: Array

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        return f"λ = {self.multipliers[setting]:.3g}"

    def options(self, q: Array, allowed: Array) -> tuple[Array, Array]:
        values = penalised_values(q, allowed, self.multipliers)
        return np.ascontiguousarray(values[..., COST]), np.ascontiguousarray(values[..., REWARD])

    def knob_for(self, q: Array, allowed: Array, budget: Array, uniform: Array) -> Array:
        return draw_mixture(*self.options(q, allowed), budget, uniform)

    def decide(
        self, q: Array, allowed: Array, knob: Array, step: int, uniform: Array
    ) -> tuple[Array, Array]:
        own = q[np.arange(len(q)), :, knob]
        worth = own[..., REWARD] - self.multipliers[knob, None] * own[..., COST]
        return np.where(allowed, worth, -np.inf).argmax(axis=1), knob


@dataclass(frozen=True)
class BudgetFamily(Family):
    """Head k hands `grid[step, k]` on to the next step. The knob is the budget in hand."""

    grid: Array  # [steps, heads]
    start_budgets: Array
    max_price: Array  # one number: see `least_budget`

    @property
    def knobs(self) -> Array:
        return np.append(self.start_budgets, np.inf)

    def label(self, setting: int) -> str:
        return f"β = {self.knobs[setting]:.3g}"

    def options(self, q: Array, allowed: Array) -> tuple[Array, Array]:
        return points(q, allowed)

    def knob_for(self, q: Array, allowed: Array, budget: Array, uniform: Array) -> Array:
        return budget

    def decide(
        self, q: Array, allowed: Array, knob: Array, step: int, uniform: Array
    ) -> tuple[Array, Array]:
        cost, reward = points(q, allowed)
        budget = np.maximum(knob, least_budget(cost, reward, self.max_price.item()))
        action, head = np.divmod(draw_mixture(cost, reward, budget, uniform), q.shape[2])
        return action, self.grid[min(step, len(self.grid) - 1), head]

    def wander(self, knob: Array, uniform: Array) -> Array:
        """Uniform on the widest useful range around the budget, so its mean is the budget."""
        room = np.minimum(knob - self.start_budgets[0], self.start_budgets[-1] - knob)
        return knob + np.maximum(room, 0) * (2 * uniform - 1)

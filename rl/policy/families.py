"""Families of policies that act on estimates of reward and cost, each indexed by a knob."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.kinds import Array
from rl.nets.features import Features
from rl.nets.q_function import QFunction
from rl.nets.support import Support
from rl.ops.bellman import COST, REWARD, budgeted_choices, penalised_values, points
from rl.ops.mixture import draw_mixture


class Choice(NamedTuple):
    """One step's mixture of two points. A point is numbered action * heads + head."""

    low: Array
    high: Array
    p_high: Array

    def expected(self, q: Array) -> Array:
        """Its (reward, cost), [n, 2], according to `q`."""
        flat, rows = q.reshape(len(q), -1, 2), np.arange(len(q))
        low, high = flat[rows, self.low], flat[rows, self.high]
        return low + self.p_high[:, None] * (high - low)


@dataclass(frozen=True)
class ValueFamily(ABC):
    """Methods take a row per episode. `q` comes from `values`, and `uniform` is random draws."""

    task: Task
    features: Features
    q_functions: tuple[QFunction, ...]
    support: Support | None = field(default=None, kw_only=True)  # for a task known from logs

    @property
    def signature(self) -> list[Array]:
        """Enough to tell it from another family."""
        return [q.baseline for q in self.q_functions]

    @property
    def heads(self) -> int:
        return sum(q.heads for q in self.q_functions)

    def values(self, rows: Array, step: Array) -> Array:
        """[n, actions, heads, 2]: (reward, cost) from here to the end of the episode."""
        inputs, time = self.features(rows, step), self.features.time(step)
        each = [q(inputs, time) for q in self.q_functions]
        return each[0] if len(each) == 1 else np.concatenate(each, axis=2)

    def look(self, rows: Array, step: Array, allowed: Array) -> tuple[Array, Array]:
        """The values, and those of the allowed actions that this family may take."""
        if self.support:
            allowed = self.support(self.features(rows, step), allowed)
        return self.values(rows, step), allowed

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
    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice: ...

    @abstractmethod
    def handed_on(self, head: Array, step: Array | int) -> Array:
        """The knob for the next step, once a point of this head is drawn."""

    def decide(
        self, q: Array, allowed: Array, knob: Array, step: int, uniform: Array
    ) -> tuple[Array, Array]:
        """The action, and the knob for the next step."""
        low, high, p_high = self.choice(q, allowed, knob)
        action, head = np.divmod(np.where(uniform < p_high, high, low), q.shape[2])
        return action, self.handed_on(head, step)

    def takes(self, knob: Array) -> bool:
        return not np.isnan(knob).any()

    def wander(self, knob: Array, uniform: Array) -> Array:
        """The knob that follows a random, exploring action."""
        return knob

    def narrowed(self, knob: Array) -> tuple["ValueFamily", Array]:
        """A family that plays these knobs with less work, and the knobs in its terms."""
        return self, knob


@dataclass(frozen=True)
class MultiplierFamily(ValueFamily):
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

    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice:
        own = q[np.arange(len(q)), :, knob]
        worth = own[..., REWARD] - self.multipliers[knob, None] * own[..., COST]
        point = np.where(allowed, worth, -np.inf).argmax(axis=1) * q.shape[2] + knob
        return Choice(point, point, np.zeros(len(q)))

    def handed_on(self, head: Array, step: Array | int) -> Array:
        return head

    def takes(self, knob: Array) -> bool:
        return bool(np.isin(knob, self.knobs).all())

    def narrowed(self, knob: Array) -> tuple[ValueFamily, Array]:
        heads, knob = np.unique(knob, return_inverse=True)
        kept, first = [], 0
        for q in self.q_functions:
            if len(own := heads[(first <= heads) & (heads < first + q.heads)]):
                kept.append(q.only(own - first))
            first += q.heads
        return replace(self, q_functions=tuple(kept), multipliers=self.multipliers[heads]), knob


@dataclass(frozen=True)
class BudgetFamily(ValueFamily):
    """Head k hands `grid[step, k]` on to the next step. The knob is the budget in hand.

    A budget of -inf keeps to the first head, so that noise in the costs never earns it more.
    """

    grid: Array  # [steps, heads]
    start_budgets: Array
    max_price: Array  # one number: the most reward that a unit of cost saved may lose

    @property
    def knobs(self) -> Array:
        return np.concatenate([[-np.inf], self.start_budgets, [np.inf]])

    def label(self, setting: int) -> str:
        knob = self.knobs[setting]
        return {-np.inf: "least cost", np.inf: "no limit"}.get(knob, f"β = {knob:.3g}")

    def options(self, q: Array, allowed: Array) -> tuple[Array, Array]:
        return points(q, allowed)

    def knob_for(self, q: Array, allowed: Array, budget: Array, uniform: Array) -> Array:
        return budget

    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice:
        return Choice(*budgeted_choices(q, allowed, knob, self.max_price.item()))

    def handed_on(self, head: Array, step: Array | int) -> Array:
        return self.grid[np.minimum(step, len(self.grid) - 1), head]

    def wander(self, knob: Array, uniform: Array) -> Array:
        """Uniform on the widest useful range around the budget, so its mean is the budget."""
        room = np.minimum(knob - self.start_budgets[0], self.start_budgets[-1] - knob)
        return knob + np.maximum(room, 0) * (2 * uniform - 1)

"""Families that act on Q-values with a reward part and a cost part.

`q` is [episodes, actions, heads, 2]: the (reward, cost) from here to the end of the episode.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from rl.data.files import nested, under
from rl.data.task import Task
from rl.nets.features import Features, Scaler
from rl.nets.network import Architecture, Network, kernels
from rl.nets.q_function import QFunction
from rl.nets.support import Support
from rl.ops.bellman import COSTS, REWARD
from rl.policy.families.base import Family, Outcomes
from rl.types import Array


class Choice(NamedTuple):
    """One step's mixture of two (action, head) points, each numbered action * heads + head."""

    low: Array
    high: Array
    p_high: Array

    def expected(self, q: Array) -> Array:
        """Its (reward, cost), [n, 2], according to `q`."""
        flat, rows = q.reshape(len(q), -1, q.shape[-1]), np.arange(len(q))
        low, high = flat[rows, self.low], flat[rows, self.high]
        return low + self.p_high[:, None] * (high - low)


@dataclass(frozen=True)
class _Description:
    steps: int
    encoder: Architecture | None
    networks: tuple[Architecture, ...]
    support: tuple[Architecture, float] | None


@dataclass(frozen=True)
class ValueFamily(Family):
    """A subclass says how to choose from `q`. Any fields that it adds are arrays."""

    features: Features
    q_functions: tuple[QFunction, ...]
    support: Support | None = field(default=None, kw_only=True)  # for a task known from logs

    @abstractmethod
    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice: ...

    @abstractmethod
    def next_knob(self, head: Array, step: Array | int) -> Array:
        """The knob for the next step, once a point of this head is drawn."""

    @abstractmethod
    def options(self, q: Array, allowed: Array) -> tuple[Array, Array]:
        """The cost and reward, each [n, m], of the points that a budget chooses among."""

    @abstractmethod
    def knobs_within(self, q: Array, allowed: Array, budget: Array) -> tuple[Array, Array, Array]:
        """Two knobs, and the chance of the second, whose mixture `q` predicts to keep `budget`."""

    @abstractmethod
    def _act_alone(
        self, inputs: Array, time: int, allowed: Array, knob: Array, uniform: float
    ) -> tuple[int, Array]:
        """`act` for one episode in compiled code, since Python would take most of its time."""

    def exploring_knob(self, knob: Array, uniform: Array) -> Array:
        """The knob for the next step, after a random action."""
        return knob

    @property
    def predicts_cost(self) -> bool:
        return True

    @property
    def widening(self) -> float:
        """Each action's gap to the best one is 1 / (1 - this) times its true size."""
        return 0.0

    @property
    def heads(self) -> int:
        return sum(q.heads for q in self.q_functions)

    def values(self, rows: Array, step: Array) -> Array:
        inputs, time = self.features(rows, step), self.features.time(step)
        each = [q(inputs, time) for q in self.q_functions]
        return each[0] if len(each) == 1 else np.concatenate(each, axis=2)

    def values_and_mask(self, rows: Array, step: Array, allowed: Array) -> tuple[Array, Array]:
        """`q`, and the allowed actions less any that the logs do not support."""
        if self.support:
            allowed = self.support(self.features(rows, step), allowed)
        return self.values(rows, step), allowed

    def choices(
        self, rows: Array, step: Array, allowed: Array, knobs: Sequence[Array]
    ) -> list[Choice]:
        """The choice in the same states under each of several knobs."""
        q, allowed = self.values_and_mask(rows, step, allowed)
        return [self.choice(q, allowed, knob) for knob in knobs]

    def knob_for(
        self, rows: Array, step: int, allowed: Array, budget: Array, rng: np.random.Generator
    ) -> Array:
        if self.task.cost_count > 1:
            return super().knob_for(rows, step, allowed, budget, rng)
        q, allowed = self.values_and_mask(rows, np.full(len(rows), step), allowed)
        low, high, p_high = self.knobs_within(q, allowed, budget)
        return np.where(rng.random(len(rows)) < p_high, high, low)

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        if len(rows) == 1 and self._is_compiled:
            time = min(step, self.features.steps - 1)
            inputs = kernels().scaled(rows, *self.features.packed, np.array((time,)))
            allowed = self.support(inputs, allowed) if self.support else allowed
            only, knob = self._act_alone(inputs, time, allowed[0], knob, rng.random())
            return np.array((only,)), knob
        ((low, high, p_high),) = self.choices(rows, np.full(len(rows), step), allowed, [knob])
        action, head = np.divmod(np.where(rng.random(len(rows)) < p_high, high, low), self.heads)
        return action, self.next_knob(head, step)

    def expected(self, rows: Array, step: int, allowed: Array, knob: Array) -> Array:
        q, allowed = self.values_and_mask(rows, np.full(len(rows), step), allowed)
        return self.choice(q, allowed, knob).expected(q)

    def outcomes(self, rows: Array) -> Outcomes:
        anything = np.ones((len(rows), len(self.task.actions)), bool)
        q, supported = self.values_and_mask(rows, np.zeros(len(rows), int), anything)
        predicted = q.mean(axis=2, dtype=float)
        worst = predicted[..., REWARD].min(), *predicted[..., COSTS].max(axis=(0, 1))
        return Outcomes(predicted, np.where(supported[..., None], predicted, worst))

    def network(self, setting: int) -> tuple[Network, Callable[[Array, Array], Array]]:
        # Only `ftq` has several networks: one for each setting.
        return self.q_functions[min(setting, len(self.q_functions) - 1)].network, self.features

    def signature(self) -> list[Array]:
        return [q.baseline for q in self.q_functions]

    @cached_property
    def _is_compiled(self) -> bool:
        return not self.features.encoder and all(q.network.packed for q in self.q_functions)

    def description(self) -> dict[str, Any]:
        encoder, support = self.features.encoder, self.support
        return {
            "steps": self.features.steps,
            "encoder": encoder.shape if encoder else None,
            "networks": [q.network.shape for q in self.q_functions],
            "support": (support.network.shape, support.margin) if support else None,
        }

    def arrays(self) -> dict[str, Array]:
        own = fields(self)[len(fields(ValueFamily)) :]
        arrays = nested("family", {each.name: getattr(self, each.name) for each in own})
        arrays |= nested("scaler", self.features.scaler.arrays())
        if self.features.encoder:
            arrays |= nested("encoder", self.features.encoder.weights)
        if self.support:
            arrays |= nested("support", self.support.network.weights)
        for i, q in enumerate(self.q_functions):
            arrays |= nested(f"network{i}", q.network.weights)
            arrays |= nested(f"q{i}", {"baseline": q.baseline, "limits": q.limits})
        return arrays

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        about = TypeAdapter(_Description).validate_python(description)
        encoder = Network(about.encoder, under("encoder", arrays)) if about.encoder else None
        features = Features(Scaler(task.layout, **under("scaler", arrays)), about.steps, encoder)
        q_functions = tuple(
            QFunction(Network(shape, under(f"network{i}", arrays)), **under(f"q{i}", arrays))
            for i, shape in enumerate(about.networks)
        )
        support = None
        if about.support:
            support = Support(Network(about.support[0], under("support", arrays)), about.support[1])
        return cls(task, features, q_functions, support=support, **under("family", arrays))


def with_q_values(family: Family) -> ValueFamily | None:
    """The family, if it is networks that predict each action's reward and cost."""
    return family if isinstance(family, ValueFamily) else None

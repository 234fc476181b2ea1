"""Families that act on Q-values with a reward part and a cost part.

`q` is [episodes, actions, heads, 1 + costs]: the reward and costs from here to the episode's end.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.families.base import Family, Situation
from rl.families.networks import NetworkWithInputs
from rl.families.outcomes import Outcomes
from rl.models.features import Features
from rl.models.network import Architecture, Network, kernels
from rl.models.q_function import QFunction
from rl.models.support import Support
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array


class Choice(NamedTuple):
    """One step's mixture of two (action, head) points, each numbered action * heads + head."""

    low: Array
    high: Array
    p_high: Array

    def expected(self, q: Array) -> Array:
        """The reward and costs of each mixture, according to `q`. A state may have several."""
        flat = q.reshape(len(q), -1, q.shape[-1])
        rows = np.arange(len(q))
        low, high = (flat[rows, points.T].swapaxes(0, -2) for points in (self.low, self.high))
        return low + self.p_high[..., None] * (high - low)


@dataclass(frozen=True)
class _Description:
    steps: int
    encoder: Architecture | None
    networks: tuple[Architecture, ...]
    support: tuple[Architecture, float] | None


@dataclass(frozen=True)
class ValueFamily(Family):
    """Networks of Q-values. A subclass says how to choose, and any fields it adds are arrays."""

    predicts_cost = True

    features: Features
    q_functions: tuple[QFunction, ...]
    support: Support | None = field(default=None, kw_only=True)  # for a task known from logs

    @abstractmethod
    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice:
        """The mixture that each episode's knob picks among the allowed points of `q`."""

    @abstractmethod
    def next_knob(self, head: Array, step: Array | int) -> Array:
        """The knob for the next step, once a point of this head is drawn."""

    @abstractmethod
    def options(self, q: Array, allowed: Array) -> Array:
        """[n, m, 1 + costs]: the points that a budget chooses among. An absent one is NaN."""

    @abstractmethod
    def _act_alone(
        self, inputs: Array, time: int, allowed: Array, knob: Array, uniform: float
    ) -> tuple[int, Array]:
        """`act` for one episode in compiled code, since Python would take most of its time."""

    def exploring_knob(self, knob: Array, uniform: Array) -> Array:
        """The knob for the next step, after a random action."""
        return knob

    @property
    def widening(self) -> float:
        """Each action's gap to the best one is 1 / (1 - this) times its true size."""
        return 0.0

    def gap_penalties(self, usual_multiplier: Array) -> Array | None:
        """What the Bellman targets lost to widen those gaps."""
        return None

    @property
    def heads(self) -> int:
        """How many heads its networks have in all."""
        return sum(q.heads for q in self.q_functions)

    def values(self, rows: Array, step: Array) -> Array:
        """[n, actions, heads, 1 + costs]: `q` for rows, [n, width], at their steps, [n]."""
        inputs = self.features(rows, step)
        time = self.features.time(step)
        each = [q(inputs, time) for q in self.q_functions]
        return each[0] if len(each) == 1 else np.concatenate(each, axis=2)

    def values_and_mask(self, rows: Array, step: Array, allowed: Array) -> tuple[Array, Array]:
        """`q`, and the allowed actions less any that the logs do not support."""
        if self.support:
            allowed = self.support(self.features(rows, step), allowed)
        return self.values(rows, step), allowed

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        rows, step, allowed = now[:3]
        if len(rows) == 1 and self._is_compiled:
            time = min(step, self.features.steps - 1)
            inputs = kernels().scaled(rows, *self.features.packed, np.array((time,)))
            allowed = self.support(inputs, allowed) if self.support else allowed
            only, knob = self._act_alone(inputs, time, allowed[0], knob, rng.random())
            return np.array((only,)), knob
        low, high, p_high = self.choice(*self.values_and_mask(rows, now.steps, allowed), knob)
        action, head = np.divmod(np.where(rng.random(len(rows)) < p_high, high, low), self.heads)
        return action, self.next_knob(head, step)

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the Q-values of each episode's choice."""
        q, allowed = self.values_and_mask(now.rows, now.steps, now.allowed)
        return self.choice(q, allowed, knob).expected(q)

    def outcomes(self, rows: Array) -> Outcomes:
        """The mean of the heads' Q-values at the first step, for rows, [n, width]."""
        anything = np.ones((len(rows), len(self.task.actions)), bool)
        q, supported = self.values_and_mask(rows, np.zeros(len(rows), int), anything)
        predicted = q.mean(axis=2, dtype=float)
        worst = predicted[..., REWARD].min(), *predicted[..., COSTS].max(axis=(0, 1))
        return Outcomes(predicted, np.where(supported[..., None], predicted, worst))

    def network(self, setting: int) -> NetworkWithInputs:
        """The setting's Q-network."""
        # Only `ftq` has several networks: one for each setting.
        return self.q_functions[min(setting, len(self.q_functions) - 1)].network, self.features

    @cached_property
    def _is_compiled(self) -> bool:
        return not self.features.encoder and all(q.network.packed for q in self.q_functions)

    def description(self) -> dict[str, Any]:
        encoder = self.features.encoder
        support = self.support
        return {
            "steps": self.features.steps,
            "encoder": encoder.shape if encoder else None,
            "networks": [q.network.shape for q in self.q_functions],
            "support": (support.network.shape, support.margin) if support else None,
        }

    def arrays(self) -> dict[str, Array]:
        added = fields(self)[len(fields(ValueFamily)) :]
        arrays = nested("family", {each.name: getattr(self, each.name) for each in added})
        arrays |= self.features.arrays()
        if self.support:
            arrays |= nested("support", self.support.network.weights)
        for i, q in enumerate(self.q_functions):
            arrays |= nested(f"network{i}", q.network.weights)
            arrays |= nested(f"q{i}", {"baseline": q.baseline, "limits": q.limits})
        return arrays

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        about = adapter(_Description).validate_python(description)
        features = Features.load(task, arrays, about.steps, about.encoder)
        q_functions = tuple(
            QFunction(Network(shape, under(f"network{i}", arrays)), **under(f"q{i}", arrays))
            for i, shape in enumerate(about.networks)
        )
        support = None
        if about.support:
            support = Support(Network(about.support[0], under("support", arrays)), about.support[1])
        return cls(task, features, q_functions, support=support, **under("family", arrays))


def with_q_values(family: Family) -> ValueFamily | None:
    """The family, if it predicts each action's reward and costs."""
    return family if isinstance(family, ValueFamily) else None

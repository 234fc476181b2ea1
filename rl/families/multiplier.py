"""The policies that `mftq`, `ftq` and `dqn` learn."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rl.families.base import ByMultiplier, Situation
from rl.families.q_values import Choice, ValueFamily
from rl.models.controllers import Controller, NetworkController
from rl.models.network import kernels
from rl.ops import bellman
from rl.ops.bellman import COST, REWARD
from rl.types import Array


@dataclass(frozen=True)
class MultiplierFamily(ByMultiplier, ValueFamily):
    """Head k is greedy for reward - multipliers[k] * cost. The knob is the head's number."""

    kind = "multiplier"

    multipliers: Array  # [heads, costs]
    gap_share: Array = field(default_factory=lambda: np.zeros(1))  # of advantage learning

    @property
    def widening(self) -> float:
        return float(self.gap_share.item())

    @cached_property
    def by_cost(self) -> tuple[Array, ...]:
        """For each cost, its multiplier in each head, [heads]."""
        return tuple(self.multipliers.T.astype(float, "C"))

    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice:
        of_head = q[np.arange(len(q)), :, knob]
        penalised = of_head[..., REWARD].astype(float)
        for c, multipliers in enumerate(self.by_cost):
            penalised -= multipliers[knob, None] * of_head[..., COST + c]
        point = np.where(allowed, penalised, -np.inf).argmax(axis=1) * q.shape[2] + knob
        return Choice(point, point, np.zeros(len(q)))

    def next_knob(self, head: Array, step: Array | int) -> Array:
        return head

    def options(self, q: Array, allowed: Array) -> Array:
        return bellman.penalised_values(q, allowed, self.multipliers)

    def outlook(self, now: Situation) -> Array:
        """[episodes, settings, 1 + costs]: the totals that each head predicts."""
        return self.options(*self.values_and_mask(now.rows, now.steps, now.allowed))

    def gap_penalties(self, usual_multiplier: Array) -> Array | None:
        share = self.widening
        return bellman.gap_penalties(self.multipliers, share, usual_multiplier) if share else None

    def as_controllers(self) -> list[tuple[Array, Controller]]:
        """Its only multiplier, with a controller that is greedy for the penalised value."""
        (q,) = self.q_functions
        (multiplier,) = self.multipliers
        mixing = np.kron(np.eye(len(self.task.actions)), np.append(1, -multiplier)[:, None])
        return [(multiplier, NetworkController(self.features, q.network.combined(mixing)))]

    def narrowed(self, knob: Array) -> tuple[ValueFamily, Array]:
        heads, knob = np.unique(knob, return_inverse=True)
        kept = []
        first = 0
        for q in self.q_functions:
            its_heads = heads[(first <= heads) & (heads < first + q.heads)]
            if len(its_heads):
                kept.append(q.only(its_heads - first))
            first += q.heads
        return replace(self, q_functions=tuple(kept), multipliers=self.multipliers[heads]), knob

    def _act_alone(
        self, inputs: Array, time: int, allowed: Array, knob: Array, uniform: float
    ) -> tuple[int, Array]:
        setting = knob.item()
        network, head = divmod(setting, self.q_functions[0].heads)
        q = kernels().values_of_one(inputs, time, *self.q_functions[network].packed)
        return bellman.compiled().greedy_action(q, allowed, head, self.by_cost, setting), knob

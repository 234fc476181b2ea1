"""The simplest policies, which take one action at every step."""

from dataclasses import dataclass

import numpy as np

from rl.families.base import Family, Situation
from rl.types import Array


@dataclass(frozen=True)
class ConstantFamily(Family):
    """Setting k takes `actions[k]` or, where that is not allowed, the first action that is."""

    kind = "constant"

    actions: Array

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.actions))

    def label(self, setting: int) -> str:
        return f"always {self.task.actions.label(int(self.actions[setting]))}"

    def takes_cheapest(self, setting: int) -> bool:
        """Whether the setting's action has the lowest price."""
        prices = self.task.prices
        return bool(prices) and prices[self.actions[setting]] == min(prices)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        action = self.actions[knob]
        allowed = now.allowed
        return np.where(allowed[np.arange(len(knob)), action], action, allowed.argmax(axis=1)), knob

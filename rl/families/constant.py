"""The simplest policies, which take one action at every step."""

from dataclasses import dataclass

import numpy as np

from rl.data.task import Task
from rl.families.base import Family, Situation
from rl.types import Array

MOST_FREE = 4  # each takes some of the calibration's episodes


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

    def never_costs(self, setting: int) -> bool:
        """Whether the setting's action is known to be free."""
        return int(self.actions[setting]) in _free_actions(self.task)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        action = self.actions[knob]
        allowed = now.allowed
        return np.where(allowed[np.arange(len(knob)), action], action, allowed.argmax(axis=1)), knob


def free_constants(task: Task) -> ConstantFamily | None:
    """The constant policies that are sure to cost nothing, if there are any."""
    actions = _free_actions(task)[:MOST_FREE]
    return ConstantFamily(task, np.array(actions)) if actions else None


def _free_actions(task: Task) -> list[int]:
    """Those whose price is 0. A mask might forbid them, and single rows have exact evidence."""
    if task.mask_key or (task.logged and task.one_step):
        return []
    is_restricted = task.eligibility or [""] * len(task.prices)
    return [a for a, price in enumerate(task.prices) if price == 0 and not is_restricted[a]]

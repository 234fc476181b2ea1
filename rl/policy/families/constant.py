"""The simplest policies, which take one action at every step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rl.data.task import Task
from rl.policy.families.base import Family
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

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        action = self.actions[knob]
        return np.where(allowed[np.arange(len(rows)), action], action, allowed.argmax(axis=1)), knob

    def arrays(self) -> dict[str, Array]:
        return {"actions": self.actions}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(task, arrays["actions"])

"""The policies that `msac` and `miql` learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.families.base import ByMultiplier, Family, Situation
from rl.models.features import Features
from rl.models.network import Architecture, Network
from rl.types import Array


@dataclass(frozen=True)
class ConditionedFamily(ByMultiplier, Family):
    """One actor for continuous actions. Setting k gives it `conditions[k]` as a last input."""

    kind = "conditioned"

    features: Features
    actor: Network
    conditions: Array
    multipliers: Array  # what each condition stands for, in the task's own units

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        inputs = np.column_stack([self.features(now.rows, now.steps), self.conditions[knob]])
        return np.tanh(self.actor(inputs)[:, : len(self.task.actions)]), knob

    def description(self) -> dict[str, Any]:
        return {"steps": self.features.steps, "actor": self.actor.shape}

    def arrays(self) -> dict[str, Array]:
        arrays = nested("actor", self.actor.weights) | self.features.arrays()
        return arrays | {"conditions": self.conditions, "multipliers": self.multipliers}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        features = Features.load(task, arrays, description["steps"])
        shape = adapter(Architecture).validate_python(description["actor"])
        actor = Network(shape, under("actor", arrays))
        return cls(task, features, actor, arrays["conditions"], arrays["multipliers"])

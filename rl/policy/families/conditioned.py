"""The policies that `msac` and `miql` learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from rl.data.files import nested, under
from rl.data.task import Task
from rl.nets.features import Features, Scaler
from rl.nets.network import Architecture, Network
from rl.policy.families.base import Family, multiplier_label
from rl.types import Array


@dataclass(frozen=True)
class ConditionedFamily(Family):
    """One actor for continuous actions. Setting k gives it `conditions[k]` as a last input."""

    kind = "conditioned"

    features: Features
    actor: Network
    conditions: Array
    multipliers: Array  # what each condition stands for, in the task's own units

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.conditions))

    def label(self, setting: int) -> str:
        return multiplier_label(self.multipliers[setting])

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        return self.actions(self.features(rows, np.full(len(rows), step)), knob), knob

    def actions(self, inputs: Array, knob: Array) -> Array:
        outputs = self.actor(np.column_stack([inputs, self.conditions[knob]]))
        return np.tanh(outputs[:, : len(self.task.actions)])

    def description(self) -> dict[str, Any]:
        return {"steps": self.features.steps, "actor": self.actor.shape}

    def arrays(self) -> dict[str, Array]:
        arrays = nested("actor", self.actor.weights) | nested(
            "scaler", self.features.scaler.arrays()
        )
        return arrays | {"conditions": self.conditions, "multipliers": self.multipliers}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        features = Features(Scaler(task.layout, **under("scaler", arrays)), description["steps"])
        shape = TypeAdapter(Architecture).validate_python(description["actor"])
        actor = Network(shape, under("actor", arrays))
        return cls(task, features, actor, arrays["conditions"], arrays["multipliers"])

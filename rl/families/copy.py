"""Policies that do what the logging policy did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.families.base import Family, Situation
from rl.families.parts import part_at
from rl.models.features import Features
from rl.models.network import Architecture, Network
from rl.types import Array

USUAL = 0
DRAWN = 1


@dataclass(frozen=True)
class CopyFamily(Family):
    """One setting takes its usual action. The other draws a discrete one as often as it did."""

    kind = "copy"

    features: Features
    network: Network  # the log-odds of each discrete action, or the mean of a continuous one

    @property
    def knobs(self) -> Array:
        return np.array([USUAL] if self.task.actions.continuous else [USUAL, DRAWN])

    def label(self, setting: int) -> str:
        return "as in the logs" if setting == DRAWN else "the usual logged action"

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        outputs = self.network(self.features(now.rows, now.steps))
        if self.task.actions.continuous:
            return outputs.clip(-1, 1), knob
        outputs = np.where(now.allowed, outputs, -np.inf).astype(float)
        below = special.softmax(outputs, axis=1).cumsum(axis=1)
        drawn = (below > rng.random((len(knob), 1)) * below[:, -1:]).argmax(axis=1)
        return np.where(knob == DRAWN, drawn, outputs.argmax(axis=1)), knob

    def description(self) -> dict[str, Any]:
        return {"steps": self.features.steps, "network": self.network.shape}

    def arrays(self) -> dict[str, Array]:
        return nested("network", self.network.weights) | self.features.arrays()

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        shape = adapter(Architecture).validate_python(description["network"])
        features = Features.load(task, arrays, description["steps"])
        return cls(task, features, Network(shape, under("network", arrays)))


def copied_settings(family: Family) -> list[int]:
    """Any family's settings that copy the logging policy. The last does so most closely."""
    settings = range(len(family.knobs))
    return [k for k in settings if isinstance(part_at(family, k)[0], CopyFamily)]

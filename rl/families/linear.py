"""Continuous actions that are linear in a few of the observation's numbers."""

from dataclasses import dataclass

import numpy as np

from rl.families.base import Family, Situation
from rl.types import Array

SATURATION = 2.0  # spreads from the centre, beyond which a number has little more effect


@dataclass(frozen=True)
class LinearFamily(Family):
    """Setting k answers `offsets[k] + inputs @ weights[k]`, within -1 and 1."""

    kind = "linear"

    columns: Array  # [inputs]: the columns of a row that it reads
    centre: Array  # [inputs]
    spread: Array  # [inputs]
    offsets: Array  # [settings, numbers of an action]
    weights: Array  # [settings, inputs, numbers of an action]

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.offsets))

    def label(self, setting: int) -> str:
        return f"linear {setting + 1}"

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        standardised = (now.rows[:, self.columns] - self.centre) / self.spread
        inputs = np.tanh(standardised / SATURATION)
        answers = self.offsets[knob] + np.einsum("ni,nia->na", inputs, self.weights[knob])
        return answers.clip(-1, 1).astype(np.float32), knob

"""Scales from an online learner's first episodes, so that a task's own units do not matter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.learners.online.base import OnlineLearner
from rl.models.features import Features, fit_features
from rl.types import Array


@dataclass(frozen=True)
class Scales:
    """The features, and the size of a return."""

    features: Features
    scale: float  # of an episode's discounted signal

    @classmethod
    def of(cls, batch: Transitions, learner: OnlineLearner) -> Self:
        """The scales that this batch suggests."""
        totals = batch.totals(batch.penalised(learner.multiplier), learner.discount)
        # Where few episodes pay at all, the size of a payment is what matters.
        scale = np.sqrt(np.mean(totals[totals != 0] ** 2)) if totals.any() else 1.0
        return cls(fit_features(batch), float(scale))

    @classmethod
    def stored(cls, task: Task, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `arrays`."""
        return cls(Features.load(task, arrays, int(arrays["clock"])), float(arrays["scale"]))

    def arrays(self) -> dict[str, Array]:
        """What is stored of it."""
        numbers = {"clock": np.array(self.features.steps), "scale": np.array(self.scale)}
        return self.features.arrays() | numbers

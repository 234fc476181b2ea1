"""The policies that `uplift` learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.task import Task
from rl.nets.tabular.models import OutcomeModels
from rl.ops.bellman import COSTS, REWARD
from rl.policy.families.base import ByMultiplier, Family, Outcomes, Situation
from rl.types import Array


@dataclass(frozen=True)
class UpliftFamily(ByMultiplier, Family):
    """Setting k takes the action of greatest reward - multipliers[k] @ costs.

    Where the logs hardly try an action, it counts as earning the least and costing the most.
    """

    kind = "uplift"

    models: OutcomeModels
    multipliers: Array

    def label(self, setting: int) -> str:
        return "the cheapest action" if self.takes_cheapest(setting) else super().label(setting)

    def takes_cheapest(self, setting: int) -> bool:
        return bool((self.multipliers[setting] >= self.prohibitive).all())

    @cached_property
    def prohibitive(self) -> Array:
        """The multipliers at which no reward makes up for a higher cost."""
        gaps = (np.diff(np.unique(each.limits)) for each in self.models.costs)
        least = np.array([min(each, default=1) for each in gaps])
        return 1e3 * (np.ptp(self.models.rewards.limits) or 1) / least

    @property
    def has_outcomes(self) -> bool:
        return True

    def outcomes(self, rows: Array) -> Outcomes:
        predicted, probabilities = self.models.predicted(rows)
        cautious = self.models.cautious(predicted, probabilities, bool(self.task.prices))
        return Outcomes(predicted, cautious)

    def _choice(self, outcomes: Array, allowed: Array, knob: Array | int) -> Array:
        # Counting from the least cost keeps a huge multiplier from rounding the rewards away.
        costs = outcomes[..., COSTS] - outcomes[..., COSTS].min(axis=1, keepdims=True)
        penalties = (self.multipliers[knob][..., None, :] * costs).sum(axis=2)
        return np.where(allowed, outcomes[..., REWARD] - penalties, -np.inf).argmax(axis=1)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._choice(self.outcomes(now.rows).cautious, now.allowed, knob), knob

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        cautious = self.outcomes(now.rows).cautious
        return np.array([self._choice(cautious, now.allowed, k) for k in settings])

    def expected(self, now: Situation, knob: Array) -> Array:
        predicted, cautious = self.outcomes(now.rows)
        return predicted[np.arange(len(knob)), self._choice(cautious, now.allowed, knob)]

    def description(self) -> dict[str, Any]:
        return self.models.description()

    def arrays(self) -> dict[str, Array]:
        return self.models.arrays() | {"multipliers": self.multipliers}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(task, OutcomeModels.load(description, arrays), arrays["multipliers"])

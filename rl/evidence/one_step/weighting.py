"""One-step policies' outcomes from logs, by augmented inverse propensity weighting.

A row's score is the model's prediction for the policy's action. If the log took that action, the
model's error is added, divided by the action's probability. The mean score is right if either the
model or the probabilities are (Dudík, Langford and Li, 2011). Every policy is scored on the same
rows, so the difference between two is known far better than either is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.evidence.margins import Estimate
from rl.nets.tabular.models import OutcomeModels
from rl.ops.bellman import COST
from rl.ops.clusters import error_of_sum
from rl.policy.families.base import Family, Situation
from rl.types import Array

MAX_PREDICTIONS = 2**23  # rows times actions, which bounds the memory


class Scores(NamedTuple):
    """Each row's score under one policy, or under a weighted sum of policies."""

    values: Array  # [rows, 1 + costs]: the reward, and each cost
    leverage: Array  # [rows]: what a row's own outcome counts for, if it has the policy's action
    uncovered: Array  # [rows]: where the logs hardly try the policy's action
    unit: Array | None = None  # [rows]: where some are not independent

    @classmethod
    def sum_of(cls, *terms: tuple[float, "Scores"]) -> "Scores":
        values, leverage, uncovered, units = zip(*(s for factor, s in terms if factor), strict=True)
        factors = np.array([factor for factor, _ in terms if factor])
        parts = (factors, values), (np.abs(factors), leverage), (factors, uncovered)
        total, weight, lacking = (np.tensordot(w, np.array(each), 1) for w, each in parts)
        return cls(total, weight, lacking, units[0])

    @property
    def independent(self) -> float:
        """How many independent rows these are worth, if all those of a unit are alike."""
        n = len(self.leverage)
        return n if self.unit is None else n**2 / float((np.bincount(self.unit) ** 2).sum())

    def error(self, values: Array) -> float:
        """The standard error of the mean of a value for each row, with units as clusters."""
        count = max(self.independent, 2)
        return float(error_of_sum(values, self.unit) * (count / (count - 1)) ** 0.5 / len(values))

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=0)

    @property
    def weight(self) -> float:
        """What the rows that matter most each count for in the mean."""
        return float((self.leverage**2).sum() / self.leverage.sum() / self.independent)


@dataclass(frozen=True)
class WeightedRows:
    """Logged rows, with what the models predict for every action."""

    models: OutcomeModels
    batch: Transitions
    predicted: Array  # [rows, actions, 1 + costs]
    probabilities: Array  # [rows, actions]
    _actions: dict[int, tuple[Family, dict[int, Array]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.batch.task.prices:
            self.predicted[..., COST] = self.batch.task.prices

    @classmethod
    def of(cls, models: OutcomeModels, batch: Transitions) -> "WeightedRows":
        """The first rows of a batch, as many as fit in memory."""
        batch = batch.take(np.s_[: MAX_PREDICTIONS // len(models.tried)])
        return cls(models, batch, *models.predicted(batch.observation))

    @classmethod
    def cross_fitted(cls, batch: Transitions) -> "WeightedRows":
        """The first rows of a batch, each predicted by models of the others."""
        from rl.nets.tabular.fitting import fit_models  # scikit-learn is slow to import

        batch = batch.take(np.s_[: MAX_PREDICTIONS // len(batch.task.actions)])
        models, predicted, probabilities = fit_models(batch)
        return cls(models, batch, predicted, probabilities)

    @cached_property
    def cautious(self) -> Array:
        return self.models.cautious(
            self.predicted, self.probabilities, bool(self.batch.task.prices)
        )

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def signals(self) -> Array:
        return self.batch.signals.astype(float)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.batch.action, minlength=len(self.models.tried))

    @cached_property
    def propensity(self) -> Array:
        """The logged action's probability."""
        if self.models.logging.as_stated and self.batch.propensity is not None:
            return self.batch.propensity.astype(float)
        return self._probability_of(self.batch.action)

    def own(self, values: Array, action: Array) -> Array:
        return values[np.arange(len(self)), action]

    def actions(self, family: Family, settings: Sequence[int]) -> list[Array]:
        """Each setting's action in each row. A random one is drawn once, and then stays."""
        _, known = self._actions.setdefault(id(family), (family, {}))
        if new := [k for k in settings if k not in known]:
            found = family.actions_at(Situation(self.batch.observation, 0, self.batch.allowed), new)
            known |= zip(new, found, strict=True)
        return [known[k] for k in settings]

    def supported(self, action: Array) -> Array:
        common = self.own(self.probabilities, action) >= self.models.logging.least[action]
        return common & (self.counts[action] > 0)

    def scores(self, action: Array | int) -> Scores:
        """The scores of the policy that takes these actions."""
        action = np.broadcast_to(action, len(self))
        predicted, taken = self.own(self.predicted, action), action == self.batch.action
        values = predicted + (taken / self.propensity)[:, None] * (self.signals - predicted)
        if self.batch.task.prices:
            values[:, COST] = predicted[:, COST]
        # A row counts even where the log did otherwise, so that rare actions widen the margins.
        leverage = 1 / np.where(taken, self.propensity, self._probability_of(action))
        uncovered = ~self.supported(action)
        if self.batch.propensity is not None:
            uncovered |= ~taken & (self.batch.propensity == 1)
        return Scores(values, leverage, 1.0 * uncovered, self.batch.unit)

    def as_logged(self) -> Scores:
        return Scores(self.signals, np.ones(len(self)), np.zeros(len(self)), self.batch.unit)

    def _probability_of(self, action: Array) -> Array:
        return np.maximum(self.own(self.probabilities, action), self.models.logging.least[action])


def estimate_of(policies: list[Scores], signal: int) -> Estimate:
    columns = [
        (
            each.mean[signal],
            each.error(each.values[:, signal]),
            each.weight,
            0,
            each.uncovered.mean(),
            0,
        )
        for each in policies
    ]
    return Estimate(*np.array(columns).T)


class Spread(NamedTuple):
    """How far a signal varies in the logs."""

    range: float
    surprise: float  # the size of the deviations that make up most of its variance

    @classmethod
    def of(cls, values: Array) -> "Spread":
        span = float(np.ptp(values))
        squares = ((values - values.mean(dtype=float)) / (span or 1)) ** 2
        return cls(span, span and span * float((squares**2).sum() / squares.sum()) ** 0.5)

    def half_width(self, values: Array, scores: Scores, tail: float) -> float:
        """Half the interval for the mean of `values`, with two unseen events as in Wilson's."""
        unseen = 2**0.5 * scores.weight * self.surprise
        quantile = special.stdtrit(max(scores.independent - 1, 1), 1 - tail)
        doubt = self.range * np.abs(scores.uncovered).mean()
        return float(quantile * np.hypot(scores.error(values), unseen) + doubt)

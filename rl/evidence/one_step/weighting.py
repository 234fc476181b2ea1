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

from rl.data.doses import at_positions
from rl.data.transitions import Transitions
from rl.evidence.margins import Estimate
from rl.families.base import Family, Situation
from rl.models.tabular.models import MAX_PREDICTIONS, OutcomeModels, with_prices
from rl.ops.balance import excess_of_actions, raking_factors
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.clusters import Sampling
from rl.ops.linear_program import ParametricProgram
from rl.types import Array

INSTABILITY = 2.0  # see plans.py
LEAST_LEVELS_SMOOTHED = 8
UNBALANCED, RAKINGS = 3.0, 5  # standard errors, and rounds over several columns


class Scores(NamedTuple):
    """Each row's score under one policy, or under a weighted sum of policies."""

    values: Array  # [rows, 1 + costs]: the reward, and each cost
    leverage: Array  # [rows]: what a row's own outcome counts for, if it has the policy's action
    uncovered: Array  # [rows]: where the logs hardly try the policy's action
    sampling: Sampling
    moved: Array  # [rows]: where folds stand in for a policy, how far their reward is from its own
    # [doubts, rows, 1 + costs]: what the values gain if a column in doubt swayed the actions
    doubts: Array | None = None

    @classmethod
    def sum_of(cls, *terms: tuple[float, "Scores"]) -> "Scores":
        factors = np.array([factor for factor, _ in terms if factor])
        members = [scores for factor, scores in terms if factor]

        def total(name: str, weights: Array = factors) -> Array:
            return np.tensordot(weights, np.array([getattr(each, name) for each in members]), 1)

        return cls(
            total("values"),
            total("leverage", np.abs(factors)),
            total("uncovered"),
            members[0].sampling,
            total("moved"),
            None if members[0].doubts is None else total("doubts"),
        )

    @classmethod
    def gap(cls, own: "Scores", other: "Scores") -> "Scores":
        # Each side's rows count as much as on its own, and the two are rarely the same rows.
        leverage = np.maximum(own.leverage, other.leverage)
        return cls.sum_of((1, own), (-1, other))._replace(leverage=leverage)

    def doubt(self, signal: int, errors: float, sides: tuple[int, ...] = (-1, 1)) -> float:
        """How much further so many standard errors reach, if a column in doubt swayed actions."""
        if self.doubts is None:
            return 0.0
        values = self.values[:, signal]
        furthest = 0.0
        for change in self.doubts[..., signal]:
            wider = errors * (self.sampling.error(values + change) - self.sampling.error(values))
            shift = float(self.sampling.mean(change))
            furthest = max(furthest, *(side * shift + wider for side in sides))
        return furthest

    @property
    def independent(self) -> float:
        return self.sampling.independent(len(self.leverage))

    @property
    def mean(self) -> Array:
        return self.sampling.mean(self.values)

    @property
    def untried(self) -> float:
        return float(self.sampling.mean(np.abs(self.uncovered)))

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
        with_prices(self.predicted, self.batch.task, self.batch.observation)

    @classmethod
    def of(cls, models: OutcomeModels, batch: Transitions) -> "WeightedRows":
        """The first rows of a batch, as many as fit in memory."""
        batch = batch.take(np.s_[: MAX_PREDICTIONS // len(models.tried)])
        return cls(models, batch, *models.predicted(batch.adjusted().observation))

    @classmethod
    def cross_fitted(cls, batch: Transitions) -> "WeightedRows":
        """The first rows of a batch, each predicted by models of the others."""
        from rl.models.tabular.fitting import fit_models  # scikit-learn is slow to import

        batch = batch.take(np.s_[: MAX_PREDICTIONS // len(batch.task.actions)])
        models, predicted, probabilities, _ = fit_models(batch.adjusted())
        return cls(models, batch, predicted, probabilities)

    def take(self, at: Array | slice) -> "WeightedRows":
        return WeightedRows(
            self.models, self.batch.take(at), self.predicted[at], self.probabilities[at]
        )

    @cached_property
    def cautious(self) -> Array:
        task = self.batch.task
        found = self.models.cautious(self.predicted, self.probabilities, task.is_priced)
        return with_prices(found, task, self.batch.observation)

    @cached_property
    def errors(self) -> Array:
        """[rows, 1 + costs]: each logged outcome, less the prediction of it."""
        logged = self.batch.action if self.batch.dose is None else self.batch.dose
        return self.signals - at_positions(self.predicted, logged)

    def always(self, action: int) -> Array:
        """That action wherever it is allowed, and elsewhere the cheapest that is."""
        if (allowed := self.batch.allowed)[:, action].all():
            return np.full(len(self), action)
        costs = np.where(allowed, self.predicted[..., COSTS].sum(axis=2), np.inf)
        return np.where(allowed[:, action], action, costs.argmin(axis=1))

    @cached_property
    def constant_means(self) -> Array:
        """[actions, 1 + costs]: what the models expect of `always` taking each action."""
        each = (self.own(self.predicted, self.always(a)) for a in range(len(self.models.tried)))
        return np.array(list(map(self.batch.sampling.mean, each)))

    def best_constants(self) -> list[int]:
        """The constant actions that are best at some cost, from the cheapest up."""
        return list(
            ParametricProgram.of(self.constant_means, among=self.models.tried).corners.tolist()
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

    @cached_property
    def _doubted(self) -> list[Array]:
        """For each column in doubt, and for all: [rows, actions] factors on the probabilities.

        They make each action's weights add up to the rows of each stratum, as raking does.
        """
        if self.batch.confounders is None:
            return []
        action, weight = self.batch.action, self.batch.weight
        strata = [
            stratum
            for stratum in self.batch.confounders.T
            if self.models.logging.as_stated  # or else the inputs may account for the column
            or excess_of_actions(stratum, action, self.propensity, weight) > UNBALANCED
        ]
        tried = self.batch.allowed & (self.probabilities >= self.models.logging.least)
        sets = [[stratum] for stratum in strata] + ([strata * RAKINGS] if strata[1:] else [])
        return [raking_factors(each, action, self.propensity, tried, weight) for each in sets]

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

    def scores(self, action: Array) -> Scores:
        """The scores of the policy that takes these actions."""
        predicted, taken = self.own(self.predicted, action), action == self.batch.action
        share, top = 1.0 * taken, len(self.models.tried) - 1
        if self.batch.task.is_dose and top >= LEAST_LEVELS_SMOOTHED:
            # A model's error is smooth in the dose too, so the levels on each side help to show it.
            near = (2 - np.abs(action - self.batch.action)).clip(0) / 4
            share = np.where((action > 0) & (action < top), near, share)
        corrections = (share / self.propensity)[:, None] * self.errors
        if self.batch.task.is_priced:
            corrections[:, COST] = 0
        values = predicted + corrections
        if self.batch.outcome_costs is not None:
            values[:, COST] = self.own(self.batch.outcome_costs, action)
        if self.batch.outcomes is not None:
            values[:, REWARD] = self.own(self.batch.outcomes, action)
            return self.as_logged()._replace(values=values)
        # A row counts even where the log did otherwise, so that rare actions widen the margins.
        leverage = 1 / np.where(taken, self.propensity, self._probability_of(action))
        uncovered = ~self.supported(action)
        if self.batch.propensity is not None:
            uncovered |= ~taken & (self.batch.propensity == 1)
        doubts = []
        for factors in self._doubted:
            uncovered |= self.own(factors, action) == 0
            doubts.append(corrections * (1 / self.own(factors, self.batch.action) - 1)[:, None])
        return self.as_logged()._replace(
            values=values,
            leverage=leverage,
            uncovered=1.0 * uncovered,
            doubts=np.array(doubts) if doubts else None,
        )

    def as_logged(self) -> Scores:
        nothing = np.zeros(len(self))
        doubts = np.zeros((len(self._doubted), *self.signals.shape)) if self._doubted else None
        return Scores(self.signals, nothing + 1, nothing, self.batch.sampling, nothing, doubts)

    def _probability_of(self, action: Array) -> Array:
        return np.maximum(self.own(self.probabilities, action), self.models.logging.least[action])


def estimate_of(policies: list[Scores], signal: int) -> Estimate:
    columns = [
        (
            each.mean[signal],
            each.sampling.error(each.values[:, signal]),
            each.weight,
            each.untried,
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

    @classmethod
    def of_rewards(cls, rewards: Array) -> "Spread":
        """A reward that never varied still may. With no scale to go by, it is its size or 1."""
        size = max(float(np.abs(rewards).max()), 1.0)
        return cls.of(rewards) if np.ptp(rewards) else cls(size, size)

    def half_width(self, values: Array, scores: Scores, tail: float) -> float:
        """Half the interval for the mean of `values`, with two unseen events as in Wilson's."""
        variance = scores.sampling.error(values) ** 2 + 2 * (scores.weight * self.surprise) ** 2
        if scores.moved.any():
            variance += INSTABILITY * scores.sampling.error(scores.moved) ** 2
        quantile = special.stdtrit(max(scores.independent - 1, 1), 1 - tail)
        unknown = self.range * scores.untried + scores.doubt(REWARD, quantile)
        return float(quantile * variance**0.5 + unknown)

    def irreducible(self, scores: Scores) -> float:
        """The part of a reward's half-width that more rows of the same kind would leave."""
        return self.range * scores.untried + scores.doubt(REWARD, 0)

"""One-step policies' outcomes from logs, by augmented inverse propensity weighting.

A row's score is the model's prediction for the policy's action. If the log took that action, the
model's error is added, divided by the action's probability. The mean score is right if either the
model or the probabilities are (Dudík, Langford and Li, 2011). Every policy is scored on the same
rows, so the difference between two is known far better than either is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rl.data.doses import at_positions
from rl.data.transitions import Transitions
from rl.evidence.one_step.pool import Pool
from rl.evidence.one_step.scores import Scores
from rl.families.base import Family, Situation
from rl.models.tabular.models import MAX_PREDICTIONS, OutcomeModels, Tallies, with_prices
from rl.ops.balance import excess_of_actions, raking_factors
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.linear_program import ParametricProgram
from rl.types import Array

LEAST_LEVELS_SMOOTHED = 8
UNBALANCED, RAKINGS = 3.0, 5  # standard errors, and rounds over several columns


@dataclass(frozen=True)
class WeightedRows:
    """Logged rows, with what the models predict for every action."""

    models: OutcomeModels
    batch: Transitions
    predicted: Array  # [rows, actions, 1 + costs]
    probabilities: Array  # [rows, actions]
    tallies: Tallies | None = None  # of further rows, which then count in every score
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
    def without_overlap(self) -> Array:
        """[rows]: those that may have several actions, of which the logs compare none."""
        is_alone = self.models.supported(self.probabilities).sum(axis=1) < 2
        return np.asarray(is_alone & (self.batch.allowed.sum(axis=1) > 1))

    @cached_property
    def keeps_default(self) -> Array:
        """[rows]: those of them that get the default action."""
        default = self.models.default
        return self.without_overlap & (default is not None and self.batch.allowed[:, default])

    def where_compared(self, action: int) -> Array:
        """As `always`, but with the default action on the rows without overlap."""
        return np.where(self.keeps_default, self.models.default or 0, self.always(action))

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

    def values(self, action: Array) -> Array:
        """[rows, 1 + costs]: each row's own score for these actions."""
        values = self.own(self.predicted, action) + self._corrections(action)
        if self.batch.outcome_costs is not None:
            values[:, COST] = self.own(self.batch.outcome_costs, action)
        if self.batch.outcomes is not None:
            values[:, REWARD] = self.own(self.batch.outcomes, action)
        return np.asarray(values)

    def _corrections(self, action: Array) -> Array:
        share, top = 1.0 * (action == self.batch.action), len(self.models.tried) - 1
        if self.batch.task.is_dose and top >= LEAST_LEVELS_SMOOTHED:
            # A model's error is smooth in the dose too, so the levels on each side help to show it.
            near = (2 - np.abs(action - self.batch.action)).clip(0) / 4
            share = np.where((action > 0) & (action < top), near, share)
        corrections = (share / self.propensity)[:, None] * self.errors
        if self.batch.task.is_priced:
            corrections[:, COST] = 0
        return np.asarray(corrections)

    def scores(self, action: Array) -> Scores:
        """The scores of the policy that takes these actions."""
        scores = self._own_scores(action)
        return self._pool.with_further_rows(scores, action) if self._pool else scores

    def as_logged(self) -> Scores:
        scores = self._plain(self.signals)
        return self._pool.as_logged(scores) if self._pool else scores

    @property
    def count(self) -> int:
        """How many rows are behind the scores."""
        return len(self) + (int(self.tallies.sizes[0]) if self.tallies else 0)

    @cached_property
    def _pool(self) -> Pool | None:
        if not self.tallies:
            return None
        each = [self.values(np.full(len(self), a)) for a in range(len(self.models.tried))]
        return Pool(self.tallies, np.stack(each, axis=1), self.batch.sampling)

    def _own_scores(self, action: Array) -> Scores:
        scores, taken = self._plain(self.values(action)), action == self.batch.action
        if self.batch.outcomes is not None:
            return scores
        # A row counts even where the log did otherwise, so that rare actions widen the margins.
        leverage = 1 / np.where(taken, self.propensity, self._probability_of(action))
        uncovered = ~self.supported(action)
        if self.batch.propensity is not None:
            uncovered |= ~taken & (self.batch.propensity == 1)
        doubts = []
        for factors in self._doubted:
            uncovered |= self.own(factors, action) == 0
            change = 1 / self.own(factors, self.batch.action) - 1
            doubts.append(self._corrections(action) * change[:, None])
        return scores._replace(
            leverage=leverage,
            uncovered=1.0 * uncovered,
            doubts=np.array(doubts) if doubts else None,
        )

    def _plain(self, values: Array) -> Scores:
        nothing = np.zeros(len(self))
        doubts = np.zeros((len(self._doubted), *self.signals.shape)) if self._doubted else None
        return Scores(values, nothing + 1, nothing, self.batch.sampling, nothing, doubts)

    def _probability_of(self, action: Array) -> Array:
        return np.maximum(self.own(self.probabilities, action), self.models.logging.least[action])

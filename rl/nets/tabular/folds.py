"""Cross-fitting: a model for each fold, which is judged on the rows that it did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from rl.data.observations import Layout
from rl.nets.tabular.ensemble import Model
from rl.nets.tabular.inputs import Inputs
from rl.types import Array

FOLDS = 3
# How far the weights of a blend are expected to lie from their prior. It keeps a lucky model from
# taking the weight where the data says little. Set by hand on generated campaigns and Hillstrom's.
BLEND_SPREAD = 0.2


class Candidate(NamedTuple):
    model: Model  # the mean of the folds' models
    out_of_fold: Array  # [n, actions]


@dataclass(frozen=True)
class Rows:
    """The training rows, in random order."""

    layout: Layout
    inputs: Inputs
    action: Array
    actions: int
    unit: Array | None = None

    def __len__(self) -> int:
        return len(self.action)

    def take(self, at: Array) -> "Rows":
        inputs = Inputs(*(each[at] for each in self.inputs))
        unit = None if self.unit is None else self.unit[at]
        return Rows(self.layout, inputs, self.action[at], self.actions, unit)

    def own(self, values: Array) -> Array:
        """From [n, actions], the value of the action that each row took."""
        return values[np.arange(len(self)), self.action]

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.action, minlength=self.actions)

    @property
    def shares(self) -> Array:
        return self.counts / len(self)

    @cached_property
    def fold(self) -> Array:
        """Each action's rows are dealt out in turn, so that a rare one is in every fold."""
        # A model must not be judged on a unit that it has seen.
        if self.unit is not None and len(units := np.unique(self.unit)) >= FOLDS:
            return np.searchsorted(units, self.unit) % FOLDS
        return np.argsort(np.argsort(self.action, kind="stable")) % FOLDS

    def cross_fitted(self, fit: Callable[[Array, Array], Model]) -> Candidate:
        """`fit` takes the rows to learn from, and those by which it may stop early."""
        models, predicted = [], np.empty((len(self), self.actions), np.float32)
        for fold in range(min(FOLDS, len(self))):
            unseen = np.flatnonzero(self.fold == fold)
            models.append(
                fit(np.flatnonzero(self.fold != fold) if len(self) > 1 else unseen, unseen)
            )
            predicted[unseen] = models[-1](self.take(unseen).inputs)
        return Candidate(Model.mean_of(models), predicted)


def blend_weights(predictions: Sequence[Array], target: Array, simple: int) -> Array:
    """Least squares, with weights that are not negative and that sum to 1.

    The prior is an even split among the first few, which are the `simple` models.
    """
    errors = np.column_stack(predictions) - target[:, None]
    products, count = errors.T @ errors, len(predictions)
    noise = max(products.diagonal().min() / len(target), 1e-12 * products.max(), 1e-300)
    # For weights that sum to 1, this matrix gives their distance from the prior.
    away = (np.eye(count) - (np.arange(count) < simple)[:, None] / simple) / BLEND_SPREAD
    factor = np.linalg.cholesky(products / noise + away.T @ away + 1e-3 * np.eye(count)).T
    weights = nnls(np.vstack([factor, np.ones(count)]), np.append(np.zeros(count), 1))[0]
    return weights / weights.sum()

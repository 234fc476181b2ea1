"""Cross-fitting: a model for each fold, which is judged on the rows that it did not see."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rl.data.doses import at_positions
from rl.data.observations import Layout
from rl.data.transitions import Transitions
from rl.models.tabular.ensemble import Model
from rl.models.tabular.inputs import Encoding, Inputs
from rl.ops.clusters import Sampling
from rl.types import Array

FOLDS = 3
WIDE_BLOCK = 64  # trees make little of an embedding with more numbers, and take long over it
ORDERED_ACTIONS = range(4, 22)  # so many numbers may be amounts, and more are likely codes
SMOOTH_PRIORS = 1.0, 0.5, 0.2, 0.1  # of the terms of each degree, in a response to an amount


class Fold(NamedTuple):
    seen: Array  # the rows to learn from
    unseen: Array  # those to predict, by which a fit may also stop


class Candidate(NamedTuple):
    models: Sequence[Model]  # one for each fold
    out_of_fold: Array  # [n, actions]


@dataclass(frozen=True)
class Rows:
    """The training rows, in random order."""

    layout: Layout
    encoding: Encoding
    inputs: Inputs
    actions: int
    amounts: Array | None  # [actions]: the numbers that the actions are, if they have an order
    action: Array
    unit: Array | None
    weight: Array | None
    dose: Array | None  # where each logged dose lies among the actions, as a fraction
    score_keys: tuple[str, ...]  # as in `Task`

    @classmethod
    def of(cls, batch: Transitions, encoding: Encoding | None = None) -> "Rows":
        layout, actions = batch.task.layout, batch.task.actions
        encoding = encoding or Encoding.fitted(layout, batch.observation)
        numeric = all(type(value) in (int, float) for value in actions.values or [""])
        ordered = batch.dose is not None or (numeric and len(actions) in ORDERED_ACTIONS)
        amounts = np.array(actions.values, float) if ordered else None
        columns = batch.action, batch.unit, batch.weight, batch.dose, batch.task.score_keys
        return cls(layout, encoding, encoding(batch.observation), len(actions), amounts, *columns)

    def __len__(self) -> int:
        return len(self.action)

    def take(self, at: Array | slice) -> "Rows":
        names = (n for n in ("action", "unit", "weight", "dose") if getattr(self, n) is not None)
        columns = {name: getattr(self, name)[at] for name in names}
        return replace(self, inputs=Inputs(*(each[at] for each in self.inputs)), **columns)

    @property
    def is_dose(self) -> bool:
        return self.dose is not None

    def of_action(self, values: Array) -> Array:
        """From [n, actions], the value of the action that each row took."""
        return at_positions(values, self.action)

    def own(self, values: Array) -> Array:
        """The same, but between two levels where a dose lies there."""
        return at_positions(values, self.action if self.dose is None else self.dose)

    def own_row_of(self, table: Array) -> Array:
        """From [actions, terms], the terms of the action that each row took."""
        if self.dose is None:
            return table[self.action]
        return np.column_stack([np.interp(self.dose, range(self.actions), t) for t in table.T])

    @property
    def smooth_basis(self) -> Array:
        """[actions, terms]: Legendre polynomials of the amount, each scaled by its prior."""
        assert self.amounts is not None
        spread = 2 * (self.amounts - self.amounts.min()) / (np.ptp(self.amounts) or 1) - 1
        terms = np.polynomial.legendre.legvander(spread, len(SMOOTH_PRIORS))[:, 1:]
        return (terms * SMOOTH_PRIORS)[:, : max(1, self.actions - 1)]

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight / self.weight.mean()

    def weights_for(self, target: Array | None = None) -> Array | None:
        """Any sampling weights, scaled to add up to the independent rows that they are worth."""
        if self.weight is None:
            return None
        noise = np.ones(len(self))
        if target is not None and np.ptp(target, axis=0).any():
            errors = target - np.average(target, axis=0, weights=self.weight)
            noise = (errors.reshape(len(self), -1) ** 2).sum(axis=1)
        return self.weight * (self.weight @ noise) / (self.weight**2 @ noise)

    @cached_property
    def block_sizes(self) -> Array:
        """For each number, how many are named like it but for a final count, as in an embedding."""
        parts = [part for part in self.layout.parts if part.kind == "numbers"]
        stems = [re.sub(r"\d+$", "", str(part.path[-1:] and part.path[-1])) for part in parts]
        stems = np.repeat(stems, [part.columns for part in parts]).tolist()
        return np.array(list(map(Counter(stems).__getitem__, stems)), float)

    @cached_property
    def tree_columns(self) -> Array:
        """Those of the inputs that trees may split on."""
        wide = np.flatnonzero(self.block_sizes > WIDE_BLOCK)
        return np.setdiff1d(np.arange(self.inputs.for_trees.shape[1]), wide)

    @cached_property
    def tree_inputs(self) -> Array:
        return self.inputs.for_trees.take(self.tree_columns, axis=1)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.unit, self.weight)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.action, minlength=self.actions)

    @property
    def shares(self) -> Array:
        return np.bincount(self.action, self.weights, self.actions) / len(self)

    @cached_property
    def fold(self) -> Array:
        """Each action's rows are dealt out in turn, so that a rare one is in every fold."""
        # A model must not be judged on a unit that it has seen.
        if self.unit is not None and len(units := np.unique(self.unit)) >= FOLDS:
            return np.searchsorted(units, self.unit) % FOLDS
        return np.argsort(np.argsort(self.action, kind="stable")) % FOLDS

    def cross_fitted(self, fit: Callable[[Fold], Model]) -> Candidate:
        models, predicted = [], np.empty((len(self), self.actions), np.float32)
        for fold in range(min(FOLDS, len(self))):
            unseen = np.flatnonzero(self.fold == fold)
            seen = np.flatnonzero(self.fold != fold) if len(self) > 1 else unseen
            models.append(fit(Fold(seen, unseen)))
            predicted[unseen] = models[-1](self.take(unseen).inputs)
        return Candidate(models, predicted)

    def continued(self, start: Candidate, fit: Callable[[Model, Fold], Model]) -> Candidate:
        """Each fold's fit goes on from that fold's own model in `start`."""
        models = iter(start.models)
        return self.cross_fitted(lambda fold: fit(next(models), fold))

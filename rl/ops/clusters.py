"""Rows in groups: whether those of a group are alike, and standard errors where they are."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rl.types import Array


def error_of_sum(values: Array, unit: Array | None) -> float:
    """Without `unit`, each row is one."""
    deviations = values - values.mean()
    return float(np.linalg.norm(deviations if unit is None else np.bincount(unit, deviations)))


class Sampling(NamedTuple):
    """How rows were drawn: in whole units or one by one, and with what weights."""

    unit: Array | None = None
    weight: Array | None = None

    def take(self, rows: Array) -> "Sampling":
        return Sampling(*(None if each is None else each[rows] for each in self))

    def mean(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=self.weight)

    def independent(self, rows: int) -> float:
        """How many independent rows these are worth, if all those of a unit are alike."""
        sizes = self.by_unit(np.ones(rows))
        return float(sizes.sum() ** 2 / (sizes**2).sum())

    def by_unit(self, values: Array) -> Array:
        """Each unit's weighted sum of [rows, …] values."""
        values = values if self.weight is None else (values.T * self.weight).T
        if self.unit is None:
            return values
        columns = [np.bincount(self.unit, each) for each in values.reshape(len(values), -1).T]
        return np.column_stack(columns).reshape(-1, *values.shape[1:])

    def covariance(self, values: Array) -> Array:
        """Of the means of [rows, signals] values."""
        sums = self.by_unit(values - self.mean(values))
        count = max(self.independent(len(values)), 2)
        total = len(values) if self.weight is None else self.weight.sum()
        return sums.T @ sums * (count / (count - 1) / total**2)

    def error(self, values: Array) -> float:
        """The standard error of the mean of a value for each row."""
        return float(self.covariance(values[:, None])[0, 0] ** 0.5)


def is_constant_within(group: Array, values: Array) -> bool:
    one = np.empty(group.max() + 1, values.dtype)
    one[group] = values
    return bool((one[group] == values).all())


def p_value_of_groups(group: Array, values: Array) -> float:
    """How often luck alone would set the groups' means so far apart, by an F-test."""
    values, groups = values.astype(float), np.count_nonzero(sizes := np.bincount(group))
    if not np.ptp(values) or not 1 < groups < len(values):
        return 1.0
    means = (np.bincount(group, values) / sizes.clip(1))[group]
    between = ((means - values.mean()) ** 2).sum() / (groups - 1)
    within = ((values - means) ** 2).sum() / (len(values) - groups)
    ratio = between / max(within, 1e-9 * between)
    return float(special.fdtrc(groups - 1, len(values) - groups, ratio))

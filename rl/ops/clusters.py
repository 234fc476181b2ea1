"""Rows in groups: whether those of a group are alike, and standard errors where they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.types import Array

SWEEPS = 10  # of backfitting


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


class Correlation(NamedTuple):
    """How alike two rows of one group are."""

    value: float
    errors: float  # how many standard errors that lies above 0


def intraclass_correlation(group: Array, values: Array, beyond_trend: bool = False) -> Correlation:
    """From the products of pairs of rows. The groups are numbered from 0, and none is empty.

    Its standard error comes from the groups' own terms, so that a few odd groups prove nothing.
    `beyond_trend` leaves out what a group shares with its neighbours in the numbering, so that a
    smooth effect of a measurement counts for nothing.
    """
    deviations = values - values.mean()
    sizes = np.bincount(group)
    if not deviations.any() or sizes.max() < 2 or len(sizes) < 3:
        return Correlation(0.0, 0.0)
    sums = np.bincount(group, deviations)
    squares = np.bincount(group, deviations**2)
    products = (sums**2 - squares) / (sizes * (sizes - 1)).clip(1)
    if beyond_trend:
        means = sums / sizes
        padded = np.pad(means, 1, "reflect")
        products -= means * (padded[:-2] + padded[2:]) / 2
    weights = (sizes - 1).clip(0, np.median(sizes[sizes > 1]))
    terms = weights * products
    correlation = terms.sum() / weights.sum() / deviations.var()
    return Correlation(float(correlation), float(terms.sum() / (np.linalg.norm(terms) or 1)))


def less_main_effects(factors: Sequence[Array], values: Array) -> Array:
    """What a sum of one effect for each factor's level leaves of the values, by backfitting."""
    left = values - values.mean()
    for codes in [*factors] * SWEEPS:
        left = left - (np.bincount(codes, left) / np.bincount(codes).clip(1))[codes]
    return left


def numbered(values: Array) -> Array:
    """Each value's position among the distinct ones."""
    return np.unique(values, return_inverse=True)[1].ravel()


def joined_groups(first: Array, second: Array) -> Array:
    """The smallest groups that split no group of either numbering."""
    from scipy.sparse import coo_array, csgraph

    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return numbered(csgraph.connected_components(links, directed=False)[1][first])


def means_by(group: Array, values: Array) -> Array:
    """The mean of each group's rows, in the order in which the groups first appear."""
    _, firsts, places = np.unique(group, return_index=True, return_inverse=True)
    sums = np.zeros((len(firsts), *values.shape[1:]))
    np.add.at(sums, places, values)
    return (sums.T / np.bincount(places)).T[firsts.argsort()]


def partialled_out(values: Array, design: Array, weights: Array) -> Array:
    """What weighted least squares on the [n, inputs] design leaves of [n, columns] values."""
    weighted = design.T * weights.astype(float)
    return values - design @ np.linalg.lstsq(weighted @ design, weighted @ values, rcond=1e-8)[0]


def p_value_of_scores(
    further: Array, outcomes: Array, design: Array, weights: Array, group: Array
) -> Array:
    """[outcomes]: how often luck alone would let `further` inputs predict each so well.

    It is a score test of adding them to a weighted linear model, for rows that come in groups.
    """
    new, errors = (partialled_out(each, design, weights) for each in (further, outcomes))
    new = new[:, new.std(axis=0) > 1e-4 * np.abs(further).max(initial=0)]
    p_values = np.ones(outcomes.shape[1])
    is_exact = errors.std(axis=0) <= 1e-4 * outcomes.std(axis=0)
    for i in np.flatnonzero(~is_exact) if new.size else ():
        scores = Sampling(group, weights).by_unit(new * errors[:, [i]])
        fit, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(scores)), rcond=1e-6)
        p_values[i] = special.chdtrc(max(rank, 1), scores.sum(axis=0) @ fit)
    return p_values

"""An amount as the action. A policy chooses among a few levels, and models interpolate."""

from collections.abc import Sequence
from math import floor, log10
from typing import Any

import numpy as np

from rl.types import Array

ROUNDING = 0.01  # as a share of their range, what rounding may take off the levels' ends
LEVELS, MAX_KEPT = 11, 21  # logs with no more different amounts than the second keep their own


def levels_of(amounts: Array) -> Array:
    """Round numbers that spread over the logged amounts, with both ends."""
    distinct = np.unique(amounts)
    if len(distinct) <= MAX_KEPT:
        return distinct
    marks = np.quantile(distinct, np.linspace(0, 1, LEVELS))
    digits = 1 - floor(log10(np.diff(marks).min()))
    digits = min(digits, 0) if (distinct % 1 == 0).all() else digits
    return np.unique(marks.round(digits)) + 0.0


def nearest_level(levels: Sequence[Any], amount: float) -> float:
    """An amount well outside the levels stays as it is."""
    nearest = min(levels, key=lambda level: abs(level - amount))
    within = levels[0] <= amount <= levels[-1] or abs(nearest - amount) < ROUNDING * (
        levels[-1] - levels[0]
    )
    return float(nearest) if within else amount


def positions_among(levels: Array, amounts: Array) -> Array:
    return np.interp(amounts, levels, np.arange(len(levels)))


def at_positions(values: Array, position: Array) -> Array:
    """From [n, levels, …], each row's value at its own position, which may lie between two."""
    rows = np.arange(len(values))
    if position.dtype.kind in "iu":
        return values[rows, position]
    below = position.astype(int)
    low, high = values[rows, below], values[rows, np.minimum(below + 1, values.shape[1] - 1)]
    return low + ((high - low).T * (position - below)).T

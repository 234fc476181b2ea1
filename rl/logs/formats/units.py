"""Rows that belong to one customer, household or shop, and so are not independent."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from rl.data.observations import Layout
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.logs.formats.roles import column_named
from rl.logs.settings import NO_COLUMN, ReadOptions
from rl.types import Array

UNIT_NAMES = (
    r"(customer|cust|user|client|household|hh|patient|account|member|person|visitor|shop|store"
    r"|subject|subscriber|lead|buyer|student|participant|device|family)"
    r"[\W_]?(id|key|no|nr|num|number|code)?|u?u?id|e-?mail"
)
# With fewer than `MANY`, a column is taken for a category, unless each keeps to one action.
LEAST_UNITS, MANY = 10, 100
FALSE_ALARM_RATE, COMMON_VALUE = 1e-3, 0.02
ROWS_SEARCHED = 200_000


def named_units(
    cells: Cells,
    roles: dict[str, str],
    categories: set[str],
    options: ReadOptions,
    action: Array,
    signals: Array,
) -> tuple[Array | None, ReadOptions]:
    """Each row's unit if a column names it, and options under which that column is no input."""
    names, stated = cells.sheet.names, options.unit_key
    if not options.single_rows or action.ndim > 1 or (stated or "").lower() == NO_COLUMN:
        return None, options
    if stated:
        key: str | None = column_named(cells.sheet, stated, "env.unit_key")
    else:
        inputs = {*categories, *map(folded, options.observations or ())}
        free = [key for key in names if key not in {*roles.values(), *inputs}]
        key = _unit_column(cells, free, action, signals) if free[1:] or inputs else None
    if not key:
        return None, options
    if not stated:
        cells.warnings.append(
            f"Rows with the same '{names[key]}' are not independent, so they count as one unit, "
            "and the column is no input. If it is a category, list it in env.categories."
        )
    return _stated_units(cells, key), replace(options, ignore=(*options.ignore, key))


def units_of_repeats(
    cells: Cells, layout: Layout, rows: Array, action: Array, signals: Array
) -> Array | None:
    numbers = [v for part, v in layout.split(rows).items() if not (part.labels or part.dates)]
    if len(numbers) < 2:
        return None
    unit = _repeated_rows(np.nan_to_num(np.column_stack(numbers)), action, signals)
    if unit is not None:
        cells.warnings.append(
            f"The rows repeat the measurements of {unit.max() + 1:,} units, so those of each count "
            "as one. To say otherwise, set env.unit_key to a column, or to none."
        )
    return unit


def _units_in(cells: Cells, key: str) -> Array:
    """Each row's unit, numbered from 0. A row with an empty cell is a unit of its own."""
    codes, words = cells.words(key)
    ranks = np.argsort(np.argsort(words))[codes]
    return _numbered(np.where(cells.gaps(key), len(words) + np.arange(len(codes)), ranks))


def _stated_units(cells: Cells, key: str) -> Array:
    if (count := (unit := _units_in(cells, key)).max() + 1) < LEAST_UNITS:
        raise InputError(
            f"Column '{cells.sheet.names[key]}' names {count} units, and at least {LEAST_UNITS} "
            "are needed to learn from some and judge by others. Check env.unit_key."
        )
    return unit


def _unit_column(cells: Cells, keys: Sequence[str], action: Array, outcomes: Array) -> str | None:
    """The identifier whose rows move together. Of nested ones, that of the larger groups."""
    named = {key: _units_in(cells, key) for key in keys if re.fullmatch(UNIT_NAMES, key)}
    found = {key: unit for key, unit in named.items() if _are_dependent(unit, action, outcomes)}
    if not found:
        return None
    widest = min(found, key=lambda key: found[key].max())
    if not all(_is_constant_within(unit, found[widest]) for unit in found.values()):
        raise InputError(
            f"Rows repeat by {listed(cells.sheet.names[key] for key in found)}, so they are not "
            "independent. Set env.unit_key to the column whose new values the policy will meet."
        )
    return widest


def _repeated_rows(numbers: Array, action: Array, outcomes: Array) -> Array | None:
    """Units from two unrelated, finely measured columns whose values recur together."""
    some, fine = numbers[:ROWS_SEARCHED], []
    for i, column in enumerate(some.T):
        counts = np.unique(column, return_counts=True)[1]
        if len(counts) <= 0.9 * len(some) and ((counts / len(some)) ** 2).sum() < COMMON_VALUE:
            fine.append((-len(counts), i))
    finest = [i for _, i in sorted(fine)[:8]]
    for at, i in enumerate(finest[:-1]):
        order = np.argsort(some[:, i], kind="stable")
        tied = np.diff(some[order, i]) == 0
        for j in finest[at + 1 :]:
            steps = np.diff(some[order, j])
            # A column that is worked out from another rises and falls with it in long runs.
            turns = np.diff(np.sign(steps[~tied])) != 0
            if (steps[tied] == 0).mean() > 0.5 and turns.mean() > 0.5:
                unit = _numbered(_numbered(numbers[:, i]) * len(numbers) + _numbered(numbers[:, j]))
                return unit if _are_dependent(unit, action, outcomes) else None
    return None


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _is_constant_within(unit: Array, values: Array) -> bool:
    one = np.empty(unit.max() + 1, values.dtype)
    one[unit] = values
    return bool((one[unit] == values).all())


def _are_dependent(unit: Array, action: Array, outcomes: Array) -> bool:
    """Whether the rows of a unit are more alike than others, by an F-test."""
    sizes = np.bincount(unit)
    if not LEAST_UNITS <= len(sizes) < len(unit):
        return False
    if len(sizes) < MANY and not _is_constant_within(unit, action):
        return False
    for values in np.column_stack([action, outcomes]).T:
        means = (np.bincount(unit, values) / sizes)[unit]
        between = ((means - values.mean()) ** 2).sum() / (len(sizes) - 1)
        within = ((values - means) ** 2).sum() / (len(unit) - len(sizes))
        ratio = between / max(within, 1e-9 * between) if np.ptp(values) else 0
        if special.fdtrc(len(sizes) - 1, len(unit) - len(sizes), ratio) < FALSE_ALARM_RATE:
            return True
    return False

"""Rows that belong to one customer, household or shop, and so are not independent."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rl.data.observations import Layout
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.logs.formats.roles import column_named
from rl.logs.settings import NO_COLUMN, ReadOptions
from rl.ops.clusters import is_constant_within, p_value_of_groups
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


class Episodes(NamedTuple):
    """What shows whether episodes are independent, with an entry for each."""

    row: Array  # of the sheet, for its first step
    action: Array  # its first
    totals: Array  # of the reward and each cost


def named_units(
    cells: Cells,
    roles: dict[str, str],
    categories: set[str],
    options: ReadOptions,
    episodes: Episodes,
) -> tuple[Array | None, str | None, ReadOptions]:
    """Each episode's unit if a column names it, and options under which that is no input.

    The second is the column, if a plan should give each unit one action.
    """
    names, stated = cells.sheet.names, options.unit_key
    if episodes.action.ndim > 1 or (stated or "").lower() == NO_COLUMN:
        return None, None, options
    if stated:
        key: str | None = column_named(cells.sheet, stated, "env.unit_key")
    else:
        inputs = {*categories, *map(folded, (*(options.observations or ()), *options.adjust))}
        free = [key for key in names if key not in {*roles.values(), *inputs}]
        key = _unit_column(cells, free, episodes) if free[1:] or inputs else None
    if not key:
        return None, None, options
    if not stated:
        cells.warnings.append(
            f"Rows with the same '{names[key]}' are not independent, so they count as one unit, "
            "and the column is no input. If it is a category, list it in env.categories."
        )
    unit = _stated_units(cells, key, episodes.row)
    together = options.single_rows and (stated or is_constant_within(unit, episodes.action))
    return unit, names[key] if together else None, replace(options, ignore=(*options.ignore, key))


def units_of_repeats(cells: Cells, layout: Layout, rows: Array, episodes: Episodes) -> Array | None:
    numbers = [
        v for part, v in layout.split(rows).items() if part.kind == "numbers" and not part.dates
    ]
    if len(numbers) < 2:
        return None
    unit = _repeated_rows(np.nan_to_num(np.column_stack(numbers)), episodes.action, episodes.totals)
    if unit is not None:
        cells.warnings.append(
            f"The rows repeat the measurements of {unit.max() + 1:,} units, so those of each count "
            "as one. To say otherwise, set env.unit_key to a column, or to none."
        )
    return unit


def units_in(cells: Cells, key: str, rows: Array) -> Array:
    """The units of these rows, numbered from 0. An empty cell is a unit of its own."""
    codes, words = cells.words(key)
    ranks = np.argsort(np.argsort(words))[codes]
    return _numbered(np.where(cells.gaps(key), len(words) + np.arange(len(codes)), ranks)[rows])


def _stated_units(cells: Cells, key: str, rows: Array) -> Array:
    if (count := (unit := units_in(cells, key, rows)).max() + 1) < LEAST_UNITS:
        raise InputError(
            f"Column '{cells.sheet.names[key]}' names {count} units, and at least {LEAST_UNITS} "
            "are needed to learn from some and judge by others. Check env.unit_key."
        )
    return unit


def _unit_column(cells: Cells, keys: Sequence[str], episodes: Episodes) -> str | None:
    """The identifier whose rows move together. Of nested ones, that of the larger groups."""
    rows, action, outcomes = episodes
    named = {key: units_in(cells, key, rows) for key in keys if re.fullmatch(UNIT_NAMES, key)}
    found = {key: unit for key, unit in named.items() if _are_dependent(unit, action, outcomes)}
    if not found:
        return None
    widest = min(found, key=lambda key: found[key].max())
    if not all(is_constant_within(unit, found[widest]) for unit in found.values()):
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


def _are_dependent(unit: Array, action: Array, outcomes: Array) -> bool:
    """Whether the rows of a unit are more alike than others, by an F-test."""
    sizes = np.bincount(unit)
    if not LEAST_UNITS <= len(sizes) < len(unit):
        return False
    if len(sizes) < MANY and not is_constant_within(unit, action):
        return False
    columns = np.column_stack([action, outcomes]).T
    return any(p_value_of_groups(unit, values) < FALSE_ALARM_RATE for values in columns)

"""The columns whose values mark dependent rows, judged one at a time."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from rl.data.words import folded
from rl.logs.column_names import CATEGORIES, CLUSTERS, PEOPLE, TIMES, UNITS, is_named
from rl.logs.formats.cells import Cells
from rl.logs.formats.dependence import (
    LEAST_UNITS,
    MANY,
    WORTH_ASKING,
    Episodes,
    differ_at_all,
    groups_of,
    is_attribute,
    leans_to_an_action,
    look_like_codes,
    often_recur,
    shared_within,
)
from rl.logs.formats.levels import Levels
from rl.logs.formats.observed import is_text
from rl.logs.settings import ReadOptions
from rl.ops.clusters import numbered
from rl.types import Array

# Values that share only an outcome are a category if they are fewer than `MANY`, or if each has
# `ROWS_OF_A_CATEGORY`, unless the column's name says otherwise. Both were set by hand.
ROWS_OF_A_CATEGORY = 30
DAY, PARTS_OF_A_DAY = 86_400, (21_600, 7_200, 3_600, 1_800, 600, 1)  # in seconds


class Grouping(NamedTuple):
    """A column whose values mark dependent episodes."""

    key: str
    group: Array
    is_named: bool = False  # as units are
    is_identifier: bool = False  # and not a measurement, a date or a text, which may stay an input
    is_number: bool = False


def units_in(cells: Cells, key: str, rows: Array) -> Array:
    """The units of these rows, numbered from 0. An empty cell is a unit of its own."""
    codes, words = cells.words(key)
    ranks = np.argsort(np.argsort(words))[codes]
    return numbered(np.where(cells.gaps(key), len(words) + np.arange(len(codes)), ranks)[rows])


def groupings_in(
    cells: Cells,
    columns: dict[str, Levels],
    kept: Collection[str],
    options: ReadOptions,
    episodes: Episodes,
) -> Iterator[Grouping]:
    """The columns that repeat with the action or the outcome. The `kept` ones stay inputs."""
    for key, levels in columns.items():
        name = cells.sheet.names[key]
        others = [each.codes for other, each in columns.items() if other != key]
        if levels.is_date:
            found = _of_periods(key, levels, episodes)
        elif np.bincount(levels.codes).max() < 2 or levels.codes.max() + 1 < LEAST_UNITS:
            continue
        elif is_named(UNITS, name) and key not in kept and not levels.have_fractions:
            found = _of_a_named_column(cells, key, episodes)
        elif levels.numbers is None and is_text(*cells.words(key)):
            is_read = options.single_rows and _is_input(key, options)  # then its words decide
            found = None if is_read else _of_texts(key, levels, episodes)
        else:
            found = _of_any_column(cells, key, levels, others, key in kept, options, episodes)
        if found:
            yield found


def _of_periods(key: str, levels: Levels, episodes: Episodes) -> Grouping | None:
    """The longest periods that each kept to one action, as in a switchback trial."""
    assert levels.numbers is not None
    seconds = np.nan_to_num(levels.numbers)
    days = seconds // DAY
    weeks_from_monday = (days + 3) // 7
    for period in weeks_from_monday, days, *(seconds // length for length in PARTS_OF_A_DAY):
        group = groups_of(numbered(period), levels.gaps)
        if shared_within(group, episodes, ordered=True) == "action":
            return Grouping(key, group, is_number=True)
    return None


def _of_a_named_column(cells: Cells, key: str, episodes: Episodes) -> Grouping | None:
    group = units_in(cells, key, episodes.row)
    is_many = group.max() + 1 >= MANY or is_named(PEOPLE, cells.sheet.names[key])
    if not differ_at_all(group, episodes):
        return None
    leans = group.max() + 1 >= WORTH_ASKING and leans_to_an_action(group, episodes)
    if is_many or leans or shared_within(group, episodes) == "action":
        return Grouping(key, group, is_named=True, is_identifier=True)
    return None


def _of_texts(key: str, levels: Levels, episodes: Episodes) -> Grouping | None:
    group = groups_of(levels.codes, levels.gaps)
    return Grouping(key, group) if often_recur(group) and differ_at_all(group, episodes) else None


def _of_any_column(
    cells: Cells,
    key: str,
    levels: Levels,
    others: list[Array],
    is_kept: bool,
    options: ReadOptions,
    episodes: Episodes,
) -> Grouping | None:
    name = cells.sheet.names[key]
    group = groups_of(levels.codes, levels.gaps)
    is_number = levels.numbers is not None
    ordered = is_number and not (levels.are_whole and is_named(CLUSTERS, name))
    if not (shared := shared_within(group, episodes, ordered)):
        return None
    is_time = is_number and is_named(TIMES, name)
    is_identifier = not is_time and (not ordered or _are_codes(levels, group, episodes))
    found = Grouping(key, group, False, is_identifier, is_number)
    count = np.count_nonzero(np.bincount(levels.codes))
    if shared == "action":
        return found
    if not is_identifier:
        recurs_with_another = any(is_attribute(codes, group) for codes in others)
        return found if count >= MANY and recurs_with_another and not is_time else None
    if is_kept or count < WORTH_ASKING:
        return None
    can_be_learned = _is_input(key, options) and not is_number
    is_large = can_be_learned and len(group) / (group.max() + 1) >= ROWS_OF_A_CATEGORY
    is_category = not is_named(CLUSTERS, name) and (is_large or is_named(CATEGORIES, name))
    if count >= MANY and not is_category:
        return found
    if is_named(CLUSTERS, name) and leans_to_an_action(group, episodes):
        return found
    cells.warnings.append(
        f"Rows with the same '{name}' are alike, and the results hold for these values of it. If "
        "the policy will meet new ones, they are units, so name it in env.unit_key."
    )
    return None


def _is_input(key: str, options: ReadOptions) -> bool:
    is_listed = options.observations is None or key in map(folded, options.observations)
    return is_listed and key not in map(folded, options.ignore)


def _are_codes(levels: Levels, group: Array, episodes: Episodes) -> bool:
    assert levels.numbers is not None
    return levels.are_whole and look_like_codes(levels.numbers, group, episodes)

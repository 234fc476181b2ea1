"""Rows that belong to one customer, school or prompt, and so are not independent."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from rl.data.observations import Layout
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.column_names import UNITS, is_named
from rl.logs.formats.cells import Cells
from rl.logs.formats.column_pairs import Pair, pair_of_columns
from rl.logs.formats.copied_rows import exact_copies, near_copies
from rl.logs.formats.dependence import (
    LEAST_UNITS,
    MANY,
    Episodes,
    differ_at_all,
    effective_count,
    groups_of,
    often_recur,
    shared_within,
)
from rl.logs.formats.groupings import Grouping, groupings_in, units_in
from rl.logs.formats.levels import Levels, levels_in
from rl.logs.formats.observed import FEW_LABELS
from rl.logs.formats.roles import column_named
from rl.logs.settings import NO_COLUMN, ReadOptions
from rl.ops.clusters import is_constant_within, joined_groups, numbered
from rl.types import Array

COMMON_VALUE = 0.02
FEWER = 0.95  # near copies matter if they leave less than this share of the units
ROWS_SEARCHED = 200_000
EMBEDDING = 16  # of more columns that are named alike, the first few stand for all
TURN_OFF = "To say otherwise, set env.unit_key to a column, or to none."


def units_of_columns(
    cells: Cells,
    roles: dict[str, str],
    options: ReadOptions,
    episodes: Episodes,
    first_row: Array,
) -> tuple[Array | None, str | None, ReadOptions]:
    """Each episode's unit if a column marks it, and options under which no identifier is an input.

    The second is the column, if a plan should give each unit one action. `first_row` is that of
    each row's episode.
    """
    names = cells.sheet.names
    is_continuous = episodes.action.ndim > 1
    if (options.unit_key or "").lower() == NO_COLUMN or (is_continuous and not options.unit_key):
        return None, None, options
    if options.unit_key:
        key = column_named(cells.sheet, options.unit_key, "env.unit_key")
        options = replace(options, ignore=(*options.ignore, key))
        unit = _stated_units(cells, key, episodes.row)
        return unit, names[key] if options.single_rows else None, options
    keys = [key for key in names if key not in roles.values()]
    kept = _vouched_for(options)
    inputs = set(keys) - set(map(folded, options.ignore))
    if len(inputs) == 1:  # a policy needs one
        kept |= inputs
    columns = _columns_of_episodes(cells, keys, options, episodes, first_row)
    found = list(groupings_in(cells, columns, kept, options, episodes))
    if pair := _better_pair(found, columns, kept, names, episodes):
        return pair.group, None, _announced(pair, cells, kept, options)
    if not found:
        return None, None, options
    widest, unit, used = _combined(cells, found, episodes)
    dropped = [each.key for each in used if each.is_identifier and each.key not in kept]
    text = (
        f"The rows are not independent. Going by '{names[widest.key]}', they count as "
        f"{unit.max() + 1:,} units"
    )
    if widest.key in dropped:
        text += ", and the column is no input. If it is a category, list it in env.categories"
    cells.warnings.append(f"{text}. {TURN_OFF}")
    has_one_action = not options.outcomes and is_constant_within(unit, episodes.action)
    together = options.single_rows and widest.is_identifier and has_one_action
    options = replace(options, ignore=(*options.ignore, *dropped))
    return unit, names[widest.key] if together else None, options


def units_of_repeats(
    cells: Cells, layout: Layout, rows: Array, episodes: Episodes, unit: Array | None
) -> Array | None:
    """Any `unit` so far, joined by the episodes whose texts or measurements recur."""
    for part, words in layout.pieces(rows).items():
        if part.kind != "words":
            continue
        # Texts are the same if the policy sees the same words in them.
        bags = np.ascontiguousarray(np.sort(words, axis=1))
        codes = numbered(bags.view(f"V{bags[0].nbytes}"))
        group = groups_of(codes, words[:, 0] == 0)
        if not (
            group.max() >= FEW_LABELS and often_recur(group) and differ_at_all(group, episodes)
        ):
            continue
        joined = group if unit is None else _joined(cells, unit, group, str(part.path[0]))
        if joined is not None:
            unit = joined
            cells.warnings.append(
                f"The texts in '{part.path[0]}' recur, so the rows of each count as one unit, and "
                f"the results hold for new texts. {TURN_OFF}"
            )
    parts = layout.split(rows).items()
    numbers = [values for part, values in parts if part.kind == "numbers" and not part.dates]
    if unit is not None or len(numbers) < 2:
        return unit
    unit = _repeated_rows(np.nan_to_num(np.column_stack(numbers)), episodes)
    if unit is not None:
        cells.warnings.append(
            f"The rows repeat the measurements of {unit.max() + 1:,} units, so those of each count "
            f"as one. {TURN_OFF}"
        )
    return unit


def units_of_copies(
    cells: Cells, layout: Layout, rows: Array, episodes: Episodes, unit: Array | None
) -> Array | None:
    """Any `unit` so far, joined by the single rows that are copies of others, or nearly."""
    if unit is None and (unit := exact_copies(rows, episodes)) is not None:
        cells.warnings.append(
            "Many rows are copies of others, as after a join, so they count as "
            f"{unit.max() + 1:,} units. {TURN_OFF}"
        )
    for what, group in near_copies(layout, rows, episodes):
        joined = group if unit is None else joined_groups(unit, group)
        count = effective_count(joined)
        if unit is None or effective_count(group) / 2 <= count < FEWER * effective_count(unit):
            unit = joined
            cells.warnings.append(
                f"The {what} recur with small changes, so the rows count as {unit.max() + 1:,} "
                f"units, and the results hold for new ones. {TURN_OFF}"
            )
    return unit


def _stated_units(cells: Cells, key: str, rows: Array) -> Array:
    if (count := (unit := units_in(cells, key, rows)).max() + 1) < LEAST_UNITS:
        raise InputError(
            f"Column '{cells.sheet.names[key]}' names {count} units, and at least {LEAST_UNITS} "
            "are needed to learn from some and judge by others. Check env.unit_key."
        )
    return unit


def _vouched_for(options: ReadOptions) -> set[str]:
    """The columns that the settings name as inputs or for adjustment."""
    named = *options.categories, *(options.observations or ()), *options.adjust
    return set(map(folded, named))


def _columns_of_episodes(
    cells: Cells, keys: list[str], options: ReadOptions, episodes: Episodes, first_row: Array
) -> dict[str, Levels]:
    """The columns that may mark units, each with a value for each episode."""
    columns = {}
    for key in _without_embeddings(keys):
        if not cells.is_plain(key) or key in map(folded, options.text):
            continue
        levels = levels_in(cells, key)
        is_of_episodes = (levels.codes == levels.codes[first_row]).all()
        if is_of_episodes or is_named(UNITS, cells.sheet.names[key]):
            columns[key] = levels.take(episodes.row)
    return columns


def _better_pair(
    found: list[Grouping],
    columns: dict[str, Levels],
    kept: Collection[str],
    names: Mapping[str, str],
    episodes: Episodes,
) -> Pair | None:
    """Two columns that mark units, where no single one does or one only lumps theirs together."""
    if any(each.group.max() + 1 >= MANY for each in found):
        return None
    pair = pair_of_columns(columns, names, episodes)
    if pair is None or (pair.inner in kept and not is_constant_within(pair.group, episodes.action)):
        return None
    for each in found:
        if each.key != pair.inner or _adds_dependence(each, pair.group, episodes):
            return None
    return pair


def _announced(
    pair: Pair, cells: Cells, kept: Collection[str], options: ReadOptions
) -> ReadOptions:
    """Warn of a pair's units, and return options under which no policy can tell them apart."""
    names = cells.sheet.names
    text = (
        f"The rows are not independent. Going by '{names[pair.outer]}' and '{names[pair.inner]}' "
        f"together, they count as {pair.group.max() + 1:,} units"
    )
    if pair.inner not in kept:
        options = replace(options, ignore=(*options.ignore, pair.inner))
        text += f", and '{names[pair.inner]}' is no input"
        text += ". If it is a category, list it in env.categories"
    cells.warnings.append(f"{text}. {TURN_OFF}")
    return options


def _without_embeddings(keys: list[str]) -> Iterator[str]:
    seen = Counter[str]()
    for key in keys:
        stem = re.sub(r"\d+$", "", key)
        seen[stem] += 1
        if seen[stem] <= EMBEDDING:
            yield key


def _combined(
    cells: Cells, found: list[Grouping], episodes: Episodes
) -> tuple[Grouping, Array, list[Grouping]]:
    """The column of the largest groups that are dependent, the units, and the columns that agree.

    It starts from the finest, since a unit's attributes also repeat with its outcomes.
    """
    names = cells.sheet.names
    widest, *others = sorted(
        found,
        key=lambda each: (not each.is_named, -each.group.max(), not each.is_identifier),
    )
    unit = widest.group
    used = [widest]
    for each in others:
        is_coarser = is_constant_within(unit, each.group)
        if is_constant_within(each.group, unit):
            if each.is_named or not (each.is_number and is_coarser):
                used.append(each)
            continue
        if each.is_named and not is_coarser:
            raise InputError(
                f"Rows repeat by {listed(names[one.key] for one in (widest, each))}, so they are "
                "not independent. Set env.unit_key to the column whose new values the policy will "
                "meet."
            )
        if not (each.is_named or _adds_dependence(each, unit, episodes)):
            continue
        if (joined := _joined(cells, unit, each.group, names[each.key])) is not None:
            unit = joined
            widest = each if is_coarser else widest
            used.append(each)
    return widest, unit, used


def _adds_dependence(more: Grouping, unit: Array, episodes: Episodes) -> bool:
    """Whether episodes of different units are also alike, where they share this column."""
    order = np.random.default_rng(0).permutation(len(unit))
    one_of_each = order[np.unique(unit[order], return_index=True)[1]]
    group = numbered(more.group[one_of_each])
    return bool(shared_within(group, episodes.take(one_of_each), not more.is_identifier))


def _joined(cells: Cells, unit: Array, group: Array, name: str) -> Array | None:
    """Units that split no group, unless the two cross so much that few would be left."""
    joined = joined_groups(unit, group)
    if effective_count(joined) >= min(effective_count(unit), effective_count(group)) / 2:
        return joined
    cells.warnings.append(
        f"Rows also repeat by '{name}', across the units, and the intervals do not allow for that. "
        "If the policy will meet new values of it, name it in env.unit_key."
    )
    return None


def _repeated_rows(numbers: Array, episodes: Episodes) -> Array | None:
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
                unit = numbered(numbered(numbers[:, i]) * len(numbers) + numbered(numbers[:, j]))
                many = unit.max() >= MANY or is_constant_within(unit, episodes.action)
                return unit if many and differ_at_all(unit, episodes) else None
    return None

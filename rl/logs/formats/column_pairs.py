"""Units that only two columns tell apart, such as a store whose number restarts in each region."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

from rl.logs.column_names import CLUSTERS, IDENTIFIERS, TIMES, is_named
from rl.logs.formats.dependence import (
    LEAST_UNITS,
    MANY,
    WORTH_ASKING,
    Episodes,
    groups_of,
    is_rough,
    shared_within,
)
from rl.logs.formats.levels import Levels
from rl.ops.clusters import intraclass_correlation, numbered
from rl.types import Array

COLUMNS_PAIRED, ROWS_SCREENED = 10, 20_000
# The first is the intraclass correlation of a pair worth a closer look. Both were set by hand.
LEAST_CORRELATION, SURE = 0.05, 3.0


class Pair(NamedTuple):
    outer: str
    inner: str  # its values mean nothing without the other's
    group: Array


def pair_of_columns(
    columns: Mapping[str, Levels], names: Mapping[str, str], episodes: Episodes
) -> Pair | None:
    """The two columns whose values together mark the fewest groups of dependent episodes."""

    def is_code(key: str) -> bool:
        return is_named(f"{CLUSTERS}|{IDENTIFIERS}", names[key])

    def inwardness(key: str) -> tuple[bool, int]:
        return is_code(key), int(columns[key].codes.max())

    keys = [key for key, levels in columns.items() if _holds_labels(levels)]
    keys = sorted(keys, key=inwardness, reverse=True)[:COLUMNS_PAIRED]
    found = []
    for inner, outer in combinations(keys, 2):
        has_a_code = is_code(inner)
        is_by_period = any(is_named(TIMES, names[key]) for key in (inner, outer))
        pair = columns[outer], columns[inner]
        if (group := _units_of(*pair, has_a_code, is_by_period, episodes)) is not None:
            found.append(Pair(outer, inner, group))
    return min(found, key=lambda each: each.group.max(), default=None)


def _holds_labels(levels: Levels) -> bool:
    return not levels.have_fractions and 0 < levels.codes.max() < len(levels.codes) / 4


def _units_of(
    outer: Levels, inner: Levels, has_a_code: bool, is_by_period: bool, episodes: Episodes
) -> Array | None:
    codes = outer.codes * (inner.codes.max() + 1) + inner.codes
    some = numbered(codes[:ROWS_SCREENED])
    signals = *episodes.choices, *(episodes.luck if has_a_code else ())
    screened = (intraclass_correlation(some, each[:ROWS_SCREENED]) for each in signals)
    if not any(each.value >= LEAST_CORRELATION and each.errors > SURE for each in screened):
        return None
    group = groups_of(numbered(codes), outer.gaps | inner.gaps)
    count = group.max() + 1
    if count <= max(outer.codes.max() + 1, inner.codes.max() + 1, LEAST_UNITS - 1):
        return None
    shared = shared_within(group, episodes)
    factors = [outer.codes, inner.codes]

    def any_is_rough(signals: list[Array]) -> bool:
        return any(is_rough(group, factors, each) for each in signals)

    if shared == "action" and any_is_rough(episodes.choices):
        # A policy on two inputs also keeps to one action, but its cells have no luck of their own.
        is_drawn = has_a_code or (count >= WORTH_ASKING and any_is_rough(episodes.luck))
        return group if is_drawn else None
    is_cluster = shared == "outcome" and has_a_code and not is_by_period and count >= MANY
    return group if is_cluster and any_is_rough(episodes.luck) else None

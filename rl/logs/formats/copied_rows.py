"""Rows that are copies of one another, as a join makes them, or nearly so.

Coarse columns also agree by chance, so equal rows alone prove nothing. Each way of finding copies
here looks for something that chance would not give.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from rl.data.observations import Layout
from rl.logs.formats.dependence import (
    MANY,
    Episodes,
    differ_at_all,
    groups_of,
    is_rough,
    often_recur,
)
from rl.ops.clusters import intraclass_correlation, numbered
from rl.ops.near_duplicates import near_duplicates, projected
from rl.types import Array

# These were set by hand on generated joins.
LEAST_PATTERNS, LEAST_COPIES = 30, 1.2
LEAST_MULTIPLES = 14  # so many counts are all even by chance once in 16,000 times
SURE = 6.0  # standard errors
MOSTLY, SPARSE, LEAST_CORRELATION = 0.8, 0.9, 0.3
LEAST_MEASUREMENTS, BINS, COLUMNS_FITTED, ROWS_COUNTED = 3, 10, 30, 20_000


def exact_copies(rows: Array, episodes: Episodes) -> Array | None:
    """Each row's unit, if rows repeat in their inputs, action and outcomes beyond chance."""
    inputs = _patterns(rows.T)
    if not often_recur(inputs):
        return None
    outcome = _patterns(episodes.totals.T)
    situation = _patterns([inputs, episodes.action])
    whole = _patterns([situation, outcome])
    counts = np.bincount(whole)
    if not often_recur(whole):
        return None
    if len(counts) >= LEAST_COPIES * (situation.max() + 1):  # the situation leaves the outcome open
        runs = np.cumsum(np.diff(whole, prepend=-1) != 0) - 1
        is_sorted = runs[-1] + 1 < LEAST_COPIES * len(counts)
        if not is_sorted and _lie_together(rows, episodes.action, situation, outcome):
            return runs
        if sizes := _sizes_of_copies(whole, situation, outcome):
            return _in_chunks(whole, np.array(sizes))
    return inputs if _are_individuals(rows, inputs, episodes) else None


def near_copies(layout: Layout, rows: Array, episodes: Episodes) -> Iterator[tuple[str, Array]]:
    """What nearly recurs, in words, and its groups, wherever those are alike in their outcomes."""
    if len(rows) < MANY:
        return
    for what, points in _as_points(layout, rows):
        found = near_duplicates(projected(points))
        if found is None:
            continue
        group = groups_of(found, np.zeros(len(found), bool))
        if found.max() + 1 >= MANY and often_recur(group) and differ_at_all(group, episodes):
            yield what, group


def _patterns(columns: Iterable[Array]) -> Array:
    """The rows, numbered by their values in all these columns, through a hash of 64 bits."""
    mixed = np.zeros(1, np.uint64)
    for column in columns:
        mixed = (mixed ^ (column.astype(float) + 0.0).view(np.uint64)) * 0x9E3779B97F4A7C15
        mixed ^= mixed >> 32
    return numbered(mixed)


def _lie_together(rows: Array, action: Array, situation: Array, outcome: Array) -> bool:
    """Whether neighbours that agree in all other columns also agree in each, beyond chance.

    Sorting does that only for the columns that it goes by.
    """
    seen, expected = _changes(situation, outcome)
    if expected - seen < SURE * max(expected, 1) ** 0.5:
        return False
    varied = [column for column in rows.T if np.ptp(column)][:COLUMNS_FITTED]
    columns = [*varied, action]
    for i, column in enumerate(columns):
        seen, expected = _changes(_patterns([outcome, *columns[:i], *columns[i + 1 :]]), column)
        if seen > expected / 2 + 1:
            return False
    return True


def _changes(group: Array, values: Array) -> tuple[int, float]:
    """How often neighbouring rows of a group differ in their values, and how often by chance."""
    pair = _patterns([group, values])
    agreement = (np.bincount(pair)[pair] - 1) / (np.bincount(group)[group] - 1).clip(1)
    are_neighbours = np.diff(group) == 0
    seen = np.count_nonzero(np.diff(pair)[are_neighbours])
    return int(seen), float((1 - agreement[:-1][are_neighbours]).sum())


def _sizes_of_copies(whole: Array, situation: Array, outcome: Array) -> list[int]:
    """How many rows make one unit of each pattern, if their counts or their outcomes show it."""
    counts = np.bincount(whole)
    factor = int(np.gcd.reduce(counts))
    if factor > 1 and len(counts) >= LEAST_MULTIPLES and np.ptp(counts):
        return [factor] * len(counts)
    # A finely measured outcome is one unit's alone, and those rows show how many copies are usual.
    of_pattern = outcome[np.unique(whole, return_index=True)[1]]
    is_alone = np.bincount(of_pattern)[of_pattern] == 1
    is_fine = is_alone.sum() >= max(LEAST_PATTERNS, MOSTLY * (outcome.max() + 1))
    if not (is_fine and situation.max() >= BINS and counts[is_alone].mean() >= LEAST_COPIES):
        return []
    usual = np.ceil(np.average(counts[is_alone], weights=counts[is_alone]))
    return list(np.where(is_alone, counts, int(usual)))


def _in_chunks(whole: Array, sizes: Array) -> Array:
    """Equal rows are interchangeable, so any so many of them serve as a unit."""
    order = np.argsort(whole, kind="stable")
    place = np.empty(len(whole), int)
    place[order] = np.arange(len(whole)) - np.searchsorted(whole[order], whole[order])
    return _patterns([whole, place // sizes[whole]])


def _are_individuals(rows: Array, inputs: Array, episodes: Episodes) -> bool:
    """Whether each set of inputs stands for a few individuals, with their own action and luck."""
    if inputs.max() < LEAST_PATTERNS:
        return False
    varied = [column for column in rows.T if np.ptp(column)][:COLUMNS_FITTED]
    choices = episodes.choices if np.ptp(episodes.action) else []
    shared = []
    for signals in filter(None, (episodes.luck, choices)):
        correlations = [intraclass_correlation(inputs, signal).value for signal in signals]
        if max(correlations) < LEAST_CORRELATION:
            return False
        shared.append(signals[int(np.argmax(correlations))])
    rng = np.random.default_rng(0)
    combinations_by_chance = _patterns(map(rng.permutation, varied)).max() + 1
    if inputs.max() + 1 > SPARSE * combinations_by_chance:
        return False
    factors = [numbered(column) for column in varied]
    factors = [codes * min(BINS, codes.max() + 1) // (codes.max() + 1) for codes in factors]
    return all(is_rough(inputs, factors, signal) for signal in shared)


def _as_points(layout: Layout, rows: Array) -> Iterator[tuple[str, Array]]:
    """Each text as a point in the space of its words, and the fine measurements as another."""
    from scipy.sparse import csr_array

    measured = []
    for part, piece in layout.pieces(rows).items():
        if part.kind == "words":
            row, place = np.nonzero(piece)
            word = piece[row, place].astype(int)
            if len(word):
                rarity = np.log(len(rows) / np.bincount(word)[word])
                lengths = np.bincount(row, rarity**2) ** 0.5
                weights = rarity / np.maximum(lengths[row], 1e-9)
                bags = csr_array((weights, (row, word)), (len(rows), word.max() + 1))
                yield f"texts in '{part.path[0]}'", bags
        elif part.kind == "numbers" and not part.dates:
            some = piece[:ROWS_COUNTED, 0]
            if len(np.unique(some)) > len(some) / 2:
                measured.append((piece[:, 0] - some.mean()) / some.std())
    if len(measured) >= LEAST_MEASUREMENTS:
        yield "measurements", np.column_stack(measured)

"""Columns that the policy does not read, and that predict the logged action.

Such a column may have swayed the decision, or have followed from it. The logs cannot tell which,
so it is asked about, and the estimates allow for both.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, islice

import numpy as np
from scipy import special

from rl.data.texts import words_of
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.logs.column_names import EARLIER, LATER, is_named
from rl.logs.formats.cells import Cells
from rl.logs.formats.dependence import STRONG_LEANING, groups_of
from rl.logs.formats.levels import Levels, levels_in
from rl.logs.hindsight import Column, follows_outcomes, idle_action
from rl.logs.settings import OUTCOME_NAMES
from rl.ops.balance import (
    action_signals,
    by_stratum_and_action,
    excess_of_actions,
    independent_draws,
)
from rl.ops.clusters import intraclass_correlation, is_constant_within, numbered, p_value_of_groups
from rl.types import Array

# These were set by hand on generated trials.
MOST_COLUMNS, MOST_STRATA, BINS, ROWS_OF_A_STRATUM = 3, 30, 10, 100
SURE, SURE_OF_MANY = 4.0, 5.0  # standard errors, the second for the best of many ways to split
TEXTS_CHECKED, WORDS_CHECKED, WORDS_TRIED = 3000, 100, 3
PREFIXES = 1, 2, 4  # in characters
COLUMNS_PAIRED, PAIRED_STRATA = 8, 6


def confounders_in(
    cells: Cells, unused: Sequence[str], ignored: Collection[str], batch: Transitions
) -> Array | None:
    """[rows, columns]: each row's stratum by each column in doubt, if there are any."""
    draws = independent_draws(batch.unit, batch.action)
    action = batch.action[draws]
    shares = np.bincount(action)[action] / len(action)
    propensity = shares if batch.propensity is None else batch.propensity[draws]
    weight = None if batch.weight is None else batch.weight[draws]
    if excess_of_actions(0 * action, action, propensity, weight) > SURE:
        propensity, weight = shares, None  # the stated ones are wrong, and will be estimated

    def excess_in(stratum: Array) -> float:
        return excess_of_actions(stratum[draws], action, propensity, weight)

    asked, doubted = [], []
    balanced: dict[str, Array] = {}
    for key in unused:
        levels = levels_in(cells, key)
        stratum = _strata(levels, batch.action, draws)
        excess = excess_in(stratum)
        if excess <= SURE and levels.numbers is None and levels.codes.max() >= MOST_STRATA:
            splits = _splits_of_names(cells, key, levels, batch.action)
            split = max(splits, key=excess_in)
            # A note or a code that names the action is a record of it.
            if excess_in(split) > SURE_OF_MANY and not _excludes_the_cheapest(split, batch):
                stratum = split
                excess = excess_in(split)
        predicts = excess > SURE or _leans_by_value(levels, batch, draws)
        name = cells.sheet.names[key]
        can_be_paired = 0 < levels.codes.max() < PAIRED_STRATA and len(balanced) < COLUMNS_PAIRED
        if not (predicts or can_be_paired) or _is_plainly_later(name, levels, batch):
            continue
        if not predicts:
            balanced[name] = levels.codes
            continue
        asked.append(name)
        # env.ignore is where later columns belong, so it is believed of a measurement that agrees.
        is_measured = levels.numbers is not None and levels.codes.max() >= MOST_STRATA
        is_effect = key in ignored and is_measured and _excludes_the_cheapest(stratum, batch)
        if excess > SURE and not (is_effect or _is_fixed_when_idle(levels, batch)):
            doubted.append((excess, stratum))
    for (first, outer), (second, inner) in combinations(balanced.items(), 2):
        stratum = numbered(outer * PAIRED_STRATA + inner)
        if (excess := excess_in(stratum)) > SURE_OF_MANY:
            asked += [name for name in (first, second) if name not in asked]
            doubted.append((excess, stratum))
    if asked:
        allowed_for = " Until then, the bounds and intervals allow for either." if doubted else ""
        cells.warnings.append(
            f"These columns are not inputs, but they predict the logged action: {listed(asked)}. "
            "If one was known before the decision, list it in env.adjust. If it followed the "
            f"decision, remove it from the table.{allowed_for}"
        )
    doubted.sort(key=lambda each: -each[0])
    strata = [stratum for _, stratum in doubted[:MOST_COLUMNS]]
    if batch.propensity is None:
        strata += islice(_leanings_of_inputs(batch, draws), MOST_COLUMNS)
    return np.column_stack(strata).astype(np.int16) if strata else None


def _leanings_of_inputs(batch: Transitions, draws: Array) -> Iterator[Array]:
    """Strata of each input with many names that go far to decide the action.

    A model of the propensities shrinks each name's leaning, and so leaves some confounding.
    """
    for part, codes in batch.task.layout.split(batch.observation).items():
        if len(part.labels) < MOST_STRATA:
            continue
        signals = action_signals(batch.action[draws])
        group = numbered(codes[draws])
        if max(intraclass_correlation(group, each).value for each in signals) >= STRONG_LEANING:
            yield _binned(_leanings(codes, batch.action, draws), BINS)


def _strata(levels: Levels, action: Array, draws: Array) -> Array:
    """A few groups of rows that are alike in the column, and each large enough to weigh."""
    codes = levels.codes
    most = int(np.clip(len(draws) // ROWS_OF_A_STRATUM, 2, MOST_STRATA))
    if codes.max() < most:
        return codes
    bins = min(BINS, most)
    by_leaning = _binned(_leanings(codes, action, draws), bins)
    if levels.numbers is None:
        return by_leaning
    by_size = np.where(levels.gaps, bins, _binned(codes, bins))
    # Numbers may be measurements or codes.
    shares = np.bincount(action[draws])[action[draws]] / len(draws)
    return max(
        (by_size, by_leaning),
        key=lambda stratum: excess_of_actions(stratum[draws], action[draws], shares),
    )


def _splits_of_names(cells: Cells, key: str, levels: Levels, action: Array) -> Iterator[Array]:
    """Strata for names that seldom repeat: by gaps, by how they begin, and by telling words."""
    yield 1 * levels.gaps
    yield _binned(levels.codes, BINS)
    codes, texts = cells.words(key)
    for length in PREFIXES:
        prefix = numbered(np.array([text[:length] for text in texts]))[codes]
        if prefix.max() < min(MOST_STRATA, len(codes) / ROWS_OF_A_STRATUM):
            yield prefix
    some = np.s_[:: -(-len(codes) // TEXTS_CHECKED)]
    bags = [words_of(texts[code]) for code in codes[some]]
    counts = Counter(chain.from_iterable(bags)).most_common(WORDS_CHECKED)
    common = [word for word, count in counts if len(bags) / MOST_STRATA <= count < len(bags)]

    def p_value(word: str) -> float:
        return p_value_of_groups(action[some], np.array([word in bag for bag in bags]))

    for word in sorted(common, key=p_value)[:WORDS_TRIED]:
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])")
        yield np.array([bool(pattern.search(text.casefold())) for text in texts], int)[codes]


def _leanings(codes: Array, action: Array, draws: Array) -> Array:
    """How much each row's value favours an action. It is 0 unless values differ beyond luck."""
    group = numbered(codes[draws])
    signals = [signal[draws] for signal in action_signals(action)]
    signal = max(signals, key=lambda each: intraclass_correlation(group, each).errors)
    differ = p_value_of_groups(group, signal) < special.ndtr(-SURE)
    if not differ or len(draws) < BINS * (group.max() + 1):
        return np.zeros(len(codes))
    sums = np.bincount(codes[draws], signal - signal.mean(), codes.max() + 1)
    return (sums / np.bincount(codes[draws], minlength=len(sums)).clip(1))[codes]


def _binned(values: Array, bins: int) -> Array:
    cuts = np.quantile(values, np.arange(1, bins) / bins)
    return numbered(np.searchsorted(cuts, values))


def _leans_by_value(levels: Levels, batch: Transitions, draws: Array) -> bool:
    """Whether values with too few rows to weigh still differ in their actions."""
    group = groups_of(levels.codes[draws], levels.gaps[draws])
    propensity = None if batch.propensity is None else batch.propensity[draws]
    signals = action_signals(batch.action[draws], propensity)
    return any(intraclass_correlation(group, each).errors > SURE for each in signals)


def _is_plainly_later(name: str, levels: Levels, batch: Transitions) -> bool:
    """Whether it is an outcome, by its name or its values, or a record of the action."""
    if folded(name) in OUTCOME_NAMES or (is_named(LATER, name) and not is_named(EARLIER, name)):
        return True
    if levels.numbers is None:
        column = Column.of_names(name, levels.codes, levels.gaps)
    else:
        column = Column.of_numbers(name, levels.numbers, levels.is_date)
    return is_constant_within(batch.action, levels.codes) or follows_outcomes(column, batch, False)


def _is_fixed_when_idle(levels: Levels, batch: Transitions) -> bool:
    """Whether it has one value under the cheapest action, as a response to the others would."""
    idle = idle_action(batch)
    return idle is not None and not np.ptp(levels.codes[batch.action == idle])


def _excludes_the_cheapest(stratum: Array, batch: Transitions) -> bool:
    """Whether some values occur only under the dearer actions, as their effects would."""
    counts = by_stratum_and_action(stratum, batch.action, np.ones(len(batch)))
    counts = counts[counts.sum(axis=1) >= ROWS_OF_A_STRATUM / 2]
    shares = counts / counts.sum(axis=1, keepdims=True) / (counts.sum(axis=0).clip(1) / len(batch))
    idle = idle_action(batch)
    return bool((shares < 0.05).any() if idle is None else (shares[:, idle] < 0.05).any())

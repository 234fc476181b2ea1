"""Whether the episodes that share a column's value also share their action or their luck."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rl.ops.balance import ACTIONS_COMPARED, WHOLE_GROUPS, action_signals
from rl.ops.clusters import (
    Correlation,
    Sampling,
    intraclass_correlation,
    less_main_effects,
    numbered,
    p_value_of_groups,
)
from rl.types import Array

Shared = Literal["action", "outcome"]

LEAST_UNITS = 10
MANY, WORTH_ASKING = 100, 30  # values, of which fewer may be a category, or are one beyond doubt
# These were set by hand on generated trials and on public ones.
FALSE_ALARM_RATE, SURE = 1e-3, 4.0  # the second is in standard errors
LEAST_CORRELATION, LEAST_DESIGN_EFFECT = 0.02, 1.05
LEAST_REPEATS = 0.05  # of the rows
PLACEHOLDER_SHARE, PLACEHOLDER_TIMES = 0.05, 10  # of the rows, and of a value's even share
TREND_BINS = 5
STRONG_LEANING = 0.25  # the intraclass correlation where three rows in four keep to their group's
ROUGH = 0.6  # of what groups share. Acting on two thresholds leaves about half, and luck all.


@dataclass(frozen=True)
class Episodes:
    """What shows whether episodes are independent, with an entry for each."""

    row: Array  # of the sheet, for its first step
    action: Array  # its first; the same for all where no action was logged
    totals: Array  # of the reward and each cost, or each action's reward where all are known
    propensity: Array | None = None

    def take(self, at: Array) -> "Episodes":
        propensity = None if self.propensity is None else self.propensity[at]
        return Episodes(self.row[at], self.action[at], self.totals[at], propensity)

    @cached_property
    def choices(self) -> list[Array]:
        return action_signals(self.action, self.propensity)

    @cached_property
    def luck(self) -> list[Array]:
        """The outcomes' ranks, less their action's mean. The last shows the action's effect."""
        found = []
        for total in self.totals.T[: 2 * ACTIONS_COMPARED]:
            codes = numbered(total)
            counts = np.bincount(codes)
            ranks = (counts.cumsum() - counts / 2)[codes]
            means = np.bincount(self.action, ranks) / np.bincount(self.action).clip(1)
            found.append((ranks - means[self.action]).round(6))
        took_commonest = self.action == np.bincount(self.action).argmax()
        return [*found, found[0] * (took_commonest - took_commonest.mean())]


def groups_of(codes: Array, gaps: Array) -> Array:
    """Rows by their value. A gap, or a stand-in such as 0 or "guest", groups nothing."""
    counts = np.bincount(codes)
    most = len(codes) * max(PLACEHOLDER_SHARE, PLACEHOLDER_TIMES / np.count_nonzero(counts))
    alone = gaps | (counts[codes] > most)
    return numbered(np.where(alone, len(counts) + np.arange(len(codes)), codes))


def effective_count(group: Array) -> float:
    """How many groups of equal size these are worth."""
    return Sampling(group).independent(len(group))


def often_recur(group: Array) -> bool:
    """Whether enough rows repeat another to matter. Any large table has a few such."""
    return bool(1 - (group.max() + 1) / len(group) >= LEAST_REPEATS)


def shared_within(group: Array, episodes: Episodes, ordered: bool = False) -> Shared | None:
    """What the episodes of a group share, if that is enough to narrow an interval falsely.

    The action counts only where groups keep to one, and a mere leaning is like shared luck. For
    `ordered` values, what neighbouring values also share is the effect of a measurement.
    """
    size = len(group) / effective_count(group)
    if group.max() + 1 < LEAST_UNITS or not often_recur(group):
        return None

    def correlations(signal: Array) -> tuple[Correlation, Correlation]:
        plain = intraclass_correlation(group, signal)
        matters = ordered and plain.value >= LEAST_CORRELATION
        return plain, intraclass_correlation(group, signal, True) if matters else plain

    def is_clear(plain: Correlation, rough: Correlation) -> bool:
        least = max(LEAST_CORRELATION, (LEAST_DESIGN_EFFECT - 1) / (size - 1), plain.value / 2)
        return rough.errors > SURE and rough.value >= least

    choices = list(map(correlations, episodes.choices))
    shares_luck = any(is_clear(*correlations(signal)) for signal in episodes.luck)
    for signal, (plain, rough) in zip(episodes.choices, choices, strict=True):
        is_kept_to = plain.value >= WHOLE_GROUPS and (shares_luck or rough.value > plain.value / 2)
        if is_kept_to and p_value_of_groups(group, signal) < FALSE_ALARM_RATE**3:
            return "action"
    return "outcome" if shares_luck or any(is_clear(*each) for each in choices) else None


def differ_at_all(group: Array, episodes: Episodes) -> bool:
    """An F-test, which needs less evidence, for groups that are likely to be units anyway."""
    signals = *episodes.choices, *episodes.luck
    is_enough = group.max() + 1 >= LEAST_UNITS
    return is_enough and any(p_value_of_groups(group, each) < FALSE_ALARM_RATE for each in signals)


def leans_to_an_action(group: Array, episodes: Episodes) -> bool:
    """Whether groups go far to decide the action, as in a trial with partial compliance."""
    found = (intraclass_correlation(group, signal) for signal in episodes.choices)
    return any(each.value >= STRONG_LEANING and each.errors > SURE for each in found)


def is_rough(group: Array, factors: list[Array], signal: Array) -> bool:
    """Whether groups share something that the columns which define them do not account for."""
    sizes = np.bincount(group)
    freedom = len(sizes) - 1 - sum(len(np.unique(codes)) - 1 for codes in factors)
    if freedom < 2:
        return False
    means = np.bincount(group, signal) / sizes
    firsts = np.unique(group, return_index=True)[1]
    left = less_main_effects([codes[firsts] for codes in factors], means)
    if (left**2).sum() / freedom < ROUGH * means.var(ddof=1):
        return False
    return p_value_of_groups(group, less_main_effects(factors, signal)) < FALSE_ALARM_RATE


def look_like_codes(numbers: Array, group: Array, episodes: Episodes) -> bool:
    """Whether whole numbers are spread evenly, and their size says nothing about the outcomes."""
    values = np.unique(numbers[~np.isnan(numbers)])
    even = np.linspace(values[0], values[-1], len(values))
    if np.abs(values - even).max() > 2 * np.ptp(values) / len(values) ** 0.5:
        return False
    bins = np.searchsorted(values, numbers) * TREND_BINS // (len(values) + 1)
    sizes = np.bincount(group)
    of_groups = (np.bincount(group, bins) / sizes).astype(int)
    means = (np.bincount(group, signal) / sizes for signal in episodes.luck)
    return all(p_value_of_groups(of_groups, each) > FALSE_ALARM_RATE for each in means)


def is_attribute(codes: Array, group: Array) -> bool:
    """Whether another column keeps to one value in each group, without following from its order."""
    by_chance = 1 / effective_count(codes)
    first = np.empty(group.max() + 1, codes.dtype)
    first[group] = codes
    repeated = np.bincount(group)[group] > 1
    if by_chance > 0.7 or (first[group] == codes)[repeated].mean() < 0.95:
        return False
    steps = np.diff(first)
    return bool(min(np.mean(steps > 0), np.mean(steps < 0)) > (1 - by_chance) / 4)

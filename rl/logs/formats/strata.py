"""The waves or regions of a trial, where its arms had different shares in each."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import special

from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.types import Array

# Any other column that the policy does not see may be an outcome, which must not be split by.
PERIODS = r"(.*[\W_])?(day|week|month|quarter|year|period|time|timestamp)"
GROUPS = (
    r"(.*[\W_])?(wave|phase|batch|cohort|block|stratum|strata|region|country|state|city|site"
    r"|market|branch|clinic|centre|center|hospital|school|store|shop|campaign"
    r"|depot|warehouse|office|district|zone|territory)([\W_]?(id|name))?"
)
ROW_ORDER = "the order of the rows"
BINS, FALSE_ALARM_RATE, LEAST_ROWS = 2000, 1e-7, 20


def strata_in(cells: Cells, unseen: Sequence[str], action: Array, outcomes: Array) -> Array:
    """Each row's stratum, from the columns that the policy does not see and the rows' order."""
    times, groups, others = {}, {}, list(outcomes.T)
    for key in unseen:
        name, codes = f"'{cells.sheet.names[key]}'", cells.words(key)[0]
        if (time := _times(cells, key)) is not None:
            times[name] = time
        elif codes.max() < len(codes) / LEAST_ROWS:
            if re.fullmatch(f"{GROUPS}|{PERIODS}", key):
                groups[name] = codes
            else:
                others.append(codes)
    if not any(map(_is_sorted_by, others)):
        times[ROW_ORDER] = np.arange(len(action))
    strata = np.zeros(len(action), int)
    for name, values in (groups | times).items():
        finer = np.zeros(len(action), int)
        for rows in (np.flatnonzero(strata == each) for each in np.unique(strata)):
            finer[rows] = (_groups if name in groups else _waves)(values[rows], action[rows])
        finer = np.unique(strata * len(action) + finer, return_inverse=True)[1]
        # A file that is sorted by arm has stretches that lack some arm.
        sorted_by_arm = name == ROW_ORDER and not _counts(finer, action).all()
        if finer.max() > strata.max() and not sorted_by_arm:
            strata = finer
            cells.warnings.append(
                f"The actions' shares change with {name}, so the trial counts as randomised only "
                f"within each of {finer.max() + 1} parts."
            )
    return strata


def _times(cells: Cells, key: str) -> Array | None:
    with suppress(InputError):
        if dates := cells.dates_or_none(key):
            return dates[0] if np.isfinite(dates[0]).all() else None
        if re.fullmatch(PERIODS, key):
            return cells.numbers(key)
    return None


def _is_sorted_by(values: Array) -> bool:
    ranks = np.unique(values, return_inverse=True)[1]
    return bool(ranks.any() and np.mean(np.diff(ranks) ** 2.0) < 0.5 * ranks.var())


def _counts(group: Array, action: Array) -> Array:
    counts = np.zeros((group.max() + 1, action.max() + 1))
    np.add.at(counts, (group, action), 1)
    return counts


def _log_likelihood(counts: Array) -> Array:
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.asarray(special.xlogy(counts, counts / totals).sum(axis=-1))


def _differ(gain: float, groups: int, counts: Array) -> bool:
    """A likelihood-ratio test."""
    freedom = (groups - 1) * (counts.shape[1] - 1)
    return bool(freedom and special.chdtrc(freedom, 2 * gain) < FALSE_ALARM_RATE)


def _groups(codes: Array, action: Array) -> Array:
    counts = _counts(codes, action)
    gain = _log_likelihood(counts).sum() - _log_likelihood(counts.sum(axis=0))
    return codes * _differ(float(gain), len(np.unique(codes)), counts)


def _waves(time: Array, action: Array) -> Array:
    """The stretches between changes of the shares, by binary segmentation."""
    ranks = np.unique(time, return_inverse=True)[1]
    bins = ranks * min(BINS, ranks.max() + 1) // (ranks.max() + 1)
    counts, cuts = _counts(bins, action), []
    for start, end in (stretches := [(0, len(counts))]):
        before = counts[start:end].cumsum(axis=0)
        gains = _log_likelihood(before) + _log_likelihood(before[-1] - before)
        if _differ(gains.max() - gains[-1], 2, counts):
            cuts.append(cut := start + int(gains.argmax()) + 1)
            stretches += [(start, cut), (cut, end)]
    return np.searchsorted(sorted(cuts), bins, side="right")

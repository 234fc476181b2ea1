"""Logs that are one long series for each building or machine, which `env.horizon` cuts up."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.column_names import IDENTIFIERS, TIMES, is_named
from rl.logs.formats.cells import Cells
from rl.logs.formats.dependence import LEAST_UNITS
from rl.logs.formats.levels import levels_in
from rl.logs.formats.ordering import likely_time_column
from rl.logs.formats.roles import column_named
from rl.logs.formats.sheets import Sheet
from rl.logs.settings import NO_COLUMN, ReadOptions
from rl.ops.clusters import numbered
from rl.types import Array

# The columns that are added. No header holds such names.
EPISODE = "(episode)"
STEP = "(step)"
UNIT = "(unit)"

DAY = 86_400  # seconds
EVENLY_SPACED = 0.7  # the share of the gaps between rows that must be about the usual one
LONG_SERIES = 4  # horizons; a typical "episode" of so many is taken for a series
STRETCHES = 24  # of consecutive episodes, which are the units where there are few series
SERIES_NAMES = rf"{IDENTIFIERS}|building|machine|site|plant|meter|zone|room|unit|asset|server"


class Clock(NamedTuple):
    """When each row was."""

    key: str
    times: Array
    is_date: bool


def is_series(sheet: Sheet, options: ReadOptions) -> bool:
    """Whether `env.horizon` is meant to cut the table, and not to shorten its episodes."""
    if options.single_rows or (options.horizon or 1) == 1:
        return False
    is_usual_name = options.episode_key == ReadOptions.episode_key
    if (key := folded(options.episode_key)) not in sheet.names or is_usual_name:
        return is_usual_name and key not in sheet.names
    sizes = np.unique(Cells(sheet, options.decimal).identities(key), return_counts=True)[1]
    return bool(np.median(sizes) >= LONG_SERIES * (options.horizon or 1))


def cut_into_episodes(sheet: Sheet, options: ReadOptions) -> tuple[Sheet, ReadOptions, list[str]]:
    """The table of the whole episodes, the options that read it, and notes on what was done."""
    assert options.horizon
    cells, horizon = Cells(sheet, options.decimal), options.horizon
    clock = _clock_of(cells, options)
    key = _series_column(cells, options, clock)
    series = numbered(cells.identities(key)) if key else np.zeros(len(sheet.rows), int)
    tick, start = _ticks(cells, series, clock)
    piece, step = np.divmod(tick, horizon)
    episode = numbered(series * (piece.max() + 1) + piece)
    steps = np.bincount(np.unique(episode * horizon + step) // horizon)
    is_whole = (np.bincount(episode) == horizon) & (steps == horizon)
    if not is_whole.any():
        by = f"'{sheet.names[key]}'" if key else "no column"
        raise InputError(
            f"No series has {horizon:,} steps in a row, each with one row, so env.horizon cuts no "
            f"episode from it. The series are told apart by {by}. Check env.horizon, env.unit_key "
            "and env.time_key."
        )

    kept = is_whole[episode]
    episode, series, piece = numbered(episode[kept]), numbered(series[kept]), piece[kept]
    unit, about_units = _units(series, piece)
    added = {EPISODE: episode, STEP: step[kept], UNIT: unit}
    warnings = [about_units] * bool(about_units)
    if not kept.all():
        warnings.append(
            f"{np.count_nonzero(~kept):,} of {len(kept):,} rows are left out, since their episodes "
            f"lack some of the {horizon:,} steps or repeat one. See "
            f"{sheet.place(int(kept.argmin()))}."
        )
    sheet = sheet.filtered(kept)
    sheet = replace(
        sheet,
        columns=sheet.columns | {name: pa.chunked_array([each]) for name, each in added.items()},
        names=sheet.names | {name: name for name in added},
        warnings=(*sheet.warnings, *warnings),
    )
    # A date also gives the hour and the weekday, and a plain count gives nothing.
    spent = [key, clock and not clock.is_date and clock.key]
    inputs = set(map(folded, options.observations or ()))
    options = replace(
        options,
        episode_key=EPISODE,
        step_key=STEP,
        unit_key=UNIT if unit.max() + 1 >= LEAST_UNITS else NO_COLUMN,
        ignore=(*options.ignore, UNIT, *(each for each in spent if each and each not in inputs)),
    )
    whose = f"Each series of '{sheet.names[key]}'" if key else "The table"
    note = f"{whose} is cut into episodes of {horizon:,} steps, counted from {start}."
    return sheet, options, [note]


def _clock_of(cells: Cells, options: ReadOptions) -> Clock | None:
    """That of `env.time_key`, of a step column, or of a column that is named like a time stamp."""
    sheet = cells.sheet
    if options.time_key and options.time_key.lower() == NO_COLUMN:
        return None
    if options.time_key:
        key: str | None = column_named(sheet, options.time_key, "env.time_key")
    elif folded(options.step_key) in sheet.names:
        key = folded(options.step_key)
    else:
        key = likely_time_column(cells)
    if key is None:
        return None
    if not (dates := cells.dates_or_none(key)):
        return Clock(key, cells.numbers(key), False)
    cells.require(np.isfinite(dates[0]), key, "a date")
    return Clock(key, dates[0], True)


def _series_column(cells: Cells, options: ReadOptions, clock: Clock | None) -> str | None:
    """The named one, or one of names that tells a moment's rows apart or lies in blocks."""
    sheet, rows, horizon = cells.sheet, len(cells.sheet.rows), options.horizon or 1
    if folded(options.episode_key) in sheet.names:
        return folded(options.episode_key)
    if options.unit_key and options.unit_key.lower() != NO_COLUMN:
        return column_named(sheet, options.unit_key, "env.unit_key")
    moments = numbered(clock.times) if clock else np.arange(rows)
    is_shared = moments.max() + 1 < EVENLY_SPACED * rows
    found = {}
    for key in filter(cells.is_plain, sheet.names):
        name = sheet.names[key]
        if key in map(folded, options.roles.values()) or is_named(TIMES, name):
            continue
        levels = levels_in(cells, key)
        count = levels.codes.max() + 1
        is_name = levels.numbers is None or is_named(SERIES_NAMES, name)
        if not (is_name and count <= rows / 2) or (count == 1 and not is_named(SERIES_NAMES, name)):
            continue
        if is_shared:
            fits = len(np.unique(levels.codes * rows + moments)) > 0.9 * rows
        else:
            fits = np.count_nonzero(np.diff(levels.codes)) + 1 == count <= rows / horizon
        if fits:
            found[key] = count == 1, not is_named(SERIES_NAMES, name), -count
    if is_shared and clock and not found:
        raise InputError(
            f"Several rows share each value of '{sheet.names[clock.key]}', so the table holds "
            "several series. Set env.unit_key to the column that names each one's building or "
            "machine, or env.time_key to a finer time. Its columns: "
            f"{listed(sheet.names.values())}."
        )
    return min(found, key=found.__getitem__, default=None)


def _ticks(cells: Cells, series: Array, clock: Clock | None) -> tuple[Array, str]:
    """[rows]: the steps since a start, and what that start is.

    Evenly spaced times show where rows are missing, and dates let each day begin at midnight.
    """
    times = clock.times if clock else np.arange(len(series))
    order = np.lexsort((times, series))
    gaps = np.diff(times[order])[np.diff(series[order]) == 0]
    usual = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0.0
    if clock and usual and np.mean(np.abs(gaps / usual - 1) < 0.25) >= EVENLY_SPACED:
        if not clock.is_date:
            start = f"the least '{cells.sheet.names[clock.key]}'"
            return ((times - times.min()) / usual).round().astype(int), start
        since_midnight = (times - times.min() // DAY * DAY) / usual
        # Readings may be stamped at any fixed moment within their step.
        lag = np.angle(np.exp(2j * np.pi * since_midnight).mean()) / (2 * np.pi)
        lag = (lag + 0.1) % 1 - 0.1
        return (since_midnight - lag).round().astype(int).clip(0), "the first midnight"
    ticks = np.empty(len(series), int)
    ticks[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return ticks, "its first row"


def _units(series: Array, piece: Array) -> tuple[Array, str]:
    """[rows]: the series or, of too few, stretches of time; and any warning."""
    if (count := series.max() + 1) >= LEAST_UNITS:
        return series, ""
    which = f"these {count} series, and not for new ones" if count > 1 else "this one series"
    piece = numbered(piece)
    stretch = numbered(piece * STRETCHES // (piece.max() + 1))
    unit = stretch if stretch.max() + 1 >= LEAST_UNITS else numbered(series * len(piece) + piece)
    return unit, f"The results hold for other times in {which}."

"""The order of a table's rows: by episode, and then by step or by time."""

import re
from contextlib import suppress

import numpy as np

from rl.data.words import listed
from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.logs.formats.roles import column_named
from rl.logs.settings import NEXT, NO_COLUMN
from rl.types import Array

CLOCKS = r"time_?stamp|ts"  # these count as times even where they hold plain numbers
TIME_NAMES = rf"{CLOCKS}|((event|log|sent|created)[\W_]?)?(date|time|date_?time)|.*[\W_]at"


def ordered(cells: Cells, roles: dict[str, str], time_key: str | None) -> tuple[Array, Array]:
    """The rows by episode and step, and which of them close an episode."""
    if "episode" not in roles:
        return np.arange(len(cells.sheet.rows)), np.ones(len(cells.sheet.rows), bool)
    sheet, episode = cells.sheet, cells.identities(roles["episode"])
    if "step" in roles:
        step = cells.numbers(roles["step"])
    else:
        step = _places_in_time(cells, roles, episode, time_key)
    order = np.lexsort((step, episode))
    episode, step = episode[order], step[order]
    within = episode[1:] == episode[:-1]

    def refuse(wrong: Array, reason: str) -> None:
        if wrong.any():
            before, row = order[wrong.argmax() :][:2]
            name = cells.shown(roles["episode"], row)
            raise InputError(
                f"{sheet.place(row)}: episode {name} {reason.format(sheet.place(before))}"
            )

    if "step" not in roles and (step == order).all():
        refuse(
            within & (np.diff(sheet.file_of(order)) != 0),
            "is also at {}. Add a step column, or give each file's episodes ids of their own.",
        )
    elif "step" in roles and within.any():
        gaps = np.diff(step)
        refuse(
            within & (gaps == 0),
            "has the same step at {}. Remove the duplicate, or give each episode its own id.",
        )
        refuse(
            within & (gaps > 1.5 * gaps[within].min()),
            "skips steps after {}. Restore the missing rows, or number the steps 0, 1, 2, ...",
        )
        late = step[1:] > step.min()
        if np.count_nonzero(late & ~within) < np.count_nonzero(~within) / 2:
            refuse(
                ~within & late,
                f"starts after step {step.min():g}, unlike most. Restore its first rows, or "
                "remove it.",
            )
    return order, np.append(~within, True)


def likely_time_column(cells: Cells) -> str | None:
    """The finest column of dates, or of numbers that is named like a time stamp."""
    times = _time_columns(cells, {}, None)
    return max(times, key=lambda key: len(np.unique(times[key])), default=None)


def _places_in_time(
    cells: Cells, roles: dict[str, str], episode: Array, time_key: str | None
) -> Array:
    """Numbers that sort each episode's rows. Without a time column, those of the file."""
    in_file, names = np.argsort(episode, kind="stable"), cells.sheet.names
    within = episode[in_file][1:] == episode[in_file][:-1]
    if not within.any():
        return np.arange(len(episode))
    times = _time_columns(cells, roles, time_key)
    moves = {key: np.diff(time[in_file])[within] for key, time in times.items()}
    moves = {key: each for key, each in moves.items() if each.any()}
    likely = [key for key in moves if time_key or re.fullmatch(TIME_NAMES, key)]
    if not moves or any((moves[key] >= 0).all() for key in likely or moves):
        cells.notes.append("There is no step column, so an episode's rows count in file order.")
        return np.arange(len(episode))
    backward = [key for key in likely or moves if (moves[key] <= 0).all()]
    # Rows at one moment can be told apart only in a file that runs backward throughout.
    orders = {
        key: np.lexsort((-np.arange(len(episode)), times[key], episode))
        for key in backward or likely
    }
    key, order = next(iter(orders.items()), ("", in_file))
    if not orders or any((order != other).any() for other in orders.values()):
        raise InputError(
            f"An episode's rows are not in the order of {listed(names[key] for key in moves)}. Set "
            "env.time_key to the column that says when each step was, or to none for file order."
        )
    if not backward and (tied := within & (np.diff(times[key][order]) == 0)).any():
        raise InputError(
            f"{cells.sheet.place(order[tied.argmax()], key)}: the episode has another row at this "
            "time, and the file is not in the order of time. Add a step column."
        )
    cells.notes.append(f"An episode's rows count in the order of '{names[key]}'.")
    return np.argsort(order)


def _time_columns(cells: Cells, roles: dict[str, str], time_key: str | None) -> dict[str, Array]:
    def times(key: str) -> Array:
        if not (dates := cells.dates_or_none(key, zone="UTC")):
            return cells.numbers(key) if time_key or re.fullmatch(CLOCKS, key) else np.zeros(0)
        cells.require(np.isfinite(dates[0]), key, "a date")
        return dates[0]

    if time_key and time_key.lower() == NO_COLUMN:
        return {}
    if time_key:
        return {(key := column_named(cells.sheet, time_key, "env.time_key")): times(key)}
    found = {}
    for key in cells.sheet.names:
        with suppress(InputError):
            if key not in roles.values() and not key.startswith(NEXT) and len(time := times(key)):
                found[key] = time
    return found

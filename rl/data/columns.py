"""Observations for a policy that learned from a table, in the forms that programs hold them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from rl.data.dates import seconds_of
from rl.data.numerals import number_from
from rl.data.words import FLAGS, MISSING, folded, listed
from rl.errors import InputError, suggestion
from rl.types import Array


def named_columns(observations: Any, names: Sequence[str], n: int) -> dict[str, Array]:
    """From a DataFrame, a dict of columns, a list of rows with names, or rows in column order."""
    if hasattr(observations, "keys"):
        columns = _pick(observations, names)
    elif not _is_numeric(observations) and _all_named(rows := list(map(_with_names, observations))):
        columns = list(zip(*(_pick(row, names) for row in rows), strict=True))
    else:
        cells = _cells(observations)
        if len(cells) != n or cells.size != n * len(names):
            raise InputError(
                f"An observation needs the {len(names)} columns {listed(names)}, by name or in "
                f"that order, for each of {n} episodes. These have shape {cells.shape}."
            )
        columns = list(cells.reshape(n, -1).T)
    arrays = [_cells(column).ravel() for column in columns]
    return dict(zip(names, arrays, strict=True))


def numbers_in(
    cells: Array, name: str, dates: str | None, zone: str | None, mark: str | None = None
) -> Array:
    """NaN for a missing value. With a format for `dates`, a date becomes seconds."""
    if _is_numeric(cells):
        return cells
    if dates:
        seconds = seconds_of(cells, dates, zone)
        unread = np.isnan(seconds)
        seconds[unread] = numbers_in(
            cells[unread].astype(object), f"{name} is a date, or else it", None, None
        )
        return seconds
    try:
        return np.array([_number(cell, mark) for cell in cells], float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number ({error}).") from None


def _number(cell: Any, mark: str | None) -> Any:
    if isinstance(cell, float | int):
        return cell
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.timedelta64):
        return cell / np.timedelta64(1, "s")
    if (word := folded(cell)) in MISSING or word in FLAGS:
        return FLAGS.get(word, np.nan)
    return number_from(word, mark) if isinstance(cell, str) else cell


def _is_numeric(cells: Any) -> bool:
    return getattr(getattr(cells, "dtype", None), "kind", "O") in "biuf"


def _cells(values: Any) -> Array:
    """Anything but plain numbers stays as it is, since NumPy would turn a mixture into text."""
    typed = _is_numeric(values) or (isinstance(values, np.ndarray) and values.dtype.kind in "mM")
    return np.asarray(values, dtype=None if typed else object)


def _all_named(rows: list[Any]) -> bool:
    return bool(rows) and all(hasattr(row, "keys") for row in rows)


def _with_names(row: Any) -> Any:
    return row._asdict() if hasattr(row, "_asdict") else row


def _pick(holder: Any, names: Sequence[str]) -> list[Any]:
    """Other keys are ignored, so that a whole row of the logs will do."""
    keys = defaultdict[str, list[Any]](list)
    for key in holder.keys():  # noqa: SIM118
        keys[folded(key)].append(key)
    index = holder.index.names if hasattr(holder, "set_index") else ()
    levels, columns = {folded(level): level for level in index if level is not None}, []
    vectors: dict[str, Array] = {}  # a column of lists was read as a column for each element
    for name in names:
        alike = keys.get(folded(name), [])
        if len(found := [key for key in alike if key == name] or alike) > 1:
            raise InputError(f"Two columns are named '{name}'. Rename or remove one.")
        if found:
            columns.append(holder[found[0]])
        elif (element := re.fullmatch(r"(.+)_(\d+)", folded(name))) and element[1] in keys:
            if element[1] not in vectors:
                vectors[element[1]] = _vectors(holder[keys[element[1]][0]], element[1])
            columns.append(_element(vectors[element[1]], element[1], int(element[2])))
        elif folded(name) in levels:
            columns.append(holder.index.get_level_values(levels[folded(name)]))
        else:
            raise InputError(
                f"The observation has no '{name}'.{suggestion(folded(name), keys)} "
                f"This policy needs: {listed(names)}."
            )
    return columns


def _vectors(cells: Any, name: str) -> Array:
    """One row's list of numbers, or a column of such lists. Each may be written out as text."""
    try:
        if isinstance(cells, str):
            return np.array(numbers_listed(cells))
        return np.array([numbers_listed(c) if is_list(c) else c for c in cells], float)
    except (TypeError, ValueError):
        raise InputError(f"'{name}' must hold lists of numbers that are equally long.") from None


def _element(vectors: Array, name: str, index: int) -> Array:
    if index >= vectors.shape[-1]:
        raise InputError(f"'{name}' holds lists of {vectors.shape[-1]} numbers, which is too few.")
    return vectors[..., index]


def is_list(cell: Any) -> bool:
    """Whether it is a list of numbers as pandas or NumPy writes one to a text file."""
    return isinstance(cell, str) and bool(re.fullmatch(r"\[\s*[-+.\d][-+.\deE,\s]*\]", cell))


def numbers_listed(cell: str) -> list[float]:
    return list(map(float, cell.strip("[]").replace(",", " ").split()))

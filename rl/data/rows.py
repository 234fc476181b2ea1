"""Observations as the user has them, made again from rows, for logs and the built-in tasks."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from rl.data.actions import nested_by_path
from rl.data.observations import Layout, Part
from rl.data.words import folded, listed
from rl.types import Array

EPOCH = datetime(1970, 1, 1)


class Row(dict[str, Any]):
    """A table's row, read as `row["age"]`, as `row.age`, or by position as an array is."""

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return list(self.values())[key] if isinstance(key, int) else np.asarray(self)[key]
        for name, value in self.items():
            if folded(name) == folded(key):
                return value
        raise KeyError(
            f"{key}. A rule sees only the columns that a policy does, and no text: {listed(self)}"
        )

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __copy__(self) -> "Row":
        return Row(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = list(self.values())
        is_numeric = all(isinstance(value, int | float) for value in values)
        return np.array(values, dtype or (float if is_numeric else object))


def observations_from(layout: Layout, rows: Array) -> Sequence[Any]:
    """An observation for each of the rows, [n, width]."""
    parts = layout.split(rows)
    if layout.names:
        # Of a text only the words are kept, and the user's code would misread those as the text.
        columns = {
            str(p.path[0]): _cells(p, each) for p, each in parts.items() if p.kind != "words"
        }
        names = [name for name in layout.names if name in columns]
        return [Row({name: columns[name][i] for name in names}) for i in range(len(rows))]
    ordered = sorted(parts, key=lambda part: part.path)
    leaves = (parts[part] if part.shape else parts[part].tolist() for part in ordered)
    paths = [part.path for part in ordered]
    return [
        nested_by_path(dict(zip(paths, each, strict=True))) for each in zip(*leaves, strict=True)
    ]


def _cells(part: Part, values: Array) -> list[Any]:
    """A column's values much as pandas would read them."""
    distinct, places = np.unique(values, return_inverse=True)
    if part.labels:
        cells: list[Any] = [part.labels[i] or np.nan for i in distinct.tolist()]
        if all(re.fullmatch(r"|0|-?[1-9]\d*|\(other\)", label) for label in part.labels):
            cells = [int(cell) if str(cell)[-1].isdigit() else cell for cell in cells]
    else:
        # The shortest decimal undoes float32's rounding, which would put 0.1 above 0.1.
        offset = sum(part.offsets)
        exact = (distinct - offset).astype(np.float32).astype(str).astype(float) + offset
        cells = [_cell(part, number) for number in exact.tolist()]
    return [cells[i] for i in places.ravel().tolist()]


def _cell(part: Part, number: float) -> Any:
    if np.isnan(number):
        return number
    if part.dates:
        return EPOCH + timedelta(seconds=number)
    if part.flags and number in (0, 1):
        return part.flags[int(number)]
    return int(number) if number.is_integer() else number

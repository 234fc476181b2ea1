"""Observations in the user's own form, made again from rows, for logs and the built-in tasks."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from rl.data.actions import nested_by_path
from rl.data.observations import Layout, Part
from rl.data.rows import Row
from rl.types import Array

EPOCH = datetime(1970, 1, 1)


def observations_from(layout: Layout, rows: Array) -> Sequence[Any]:
    parts = layout.split(rows)
    if layout.names:
        # Of a text only the words are kept, and a rule would misread those as the text.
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

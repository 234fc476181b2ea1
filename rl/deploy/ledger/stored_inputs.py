"""What a ledger keeps of an observation, which is no more than a refit needs."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from rl.data.columns import named_columns
from rl.data.task import Task
from rl.data.words import MISSING, folded
from rl.deploy.ledger.episodes import as_text
from rl.types import Array

PSEUDONYM = r"unit [0-9a-f]{16}"


def stored_input(task: Task, observation: Any, row: Array) -> str:
    """JSON of a table's cells, and else of the `row` that the policy saw."""
    layout = task.layout
    if not layout.names:
        return str(as_text(None if layout.images else row.tolist()))
    columns = named_columns([observation], layout.names, 1)
    cells = {name: _plain(column[0]) for name, column in columns.items()}
    for part in layout.texts:
        name = str(part.path[0])
        (numbers,) = part.coded(columns[name]).astype(int).tolist()
        cells[name] = " ".join(part.vocabulary[number - 1] for number in numbers if number)
    unit = []
    if task.unit_key and folded(task.unit_key) not in map(folded, layout.names):
        unit = _units_in(observation, task.unit_key)
    return str(as_text([*cells.values(), *map(pseudonym, unit)]))


def pseudonym(unit: Any) -> str | None:
    """A name that tells which rows are one customer's, and is the same in every ledger."""
    if unit is None or not folded(unit):
        return None
    digest = blake2b(folded(unit).encode(errors="replace"), digest_size=8, person=b"budgeted-rl")
    return f"unit {digest.hexdigest()}"


def _units_in(observation: Any, key: str) -> list[Any]:
    """The observation's unit in a list, if it names one."""
    named = observation._asdict() if hasattr(observation, "_asdict") else observation
    cells = named.items() if isinstance(named, Mapping) or hasattr(named, "items") else ()
    return [_plain(cell) for name, cell in cells if folded(name) == folded(key)][:1]


def _plain(cell: Any) -> Any:
    if not isinstance(cell, str) and folded(cell) in MISSING:
        return None
    if isinstance(cell, np.datetime64):
        return str(cell.astype("datetime64[us]").item())
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if hasattr(cell, "total_seconds"):
        return cell.total_seconds()
    if isinstance(cell, np.generic):
        cell = cell.item()
    return cell if isinstance(cell, str | int | float) else str(cell)

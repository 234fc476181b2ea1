"""Writing tables: transitions, which `env=logs` reads back, and plans."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rl.data.files import replacing
from rl.data.observations import Layout
from rl.data.transitions import Transitions
from rl.data.words import as_text
from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.logs.settings import NEXT
from rl.types import Array

TABLES = (".csv", ".tsv", ".parquet")
_NUMBER = re.compile(r"[-+][\d.,]*([eE][-+]?\d+)?")  # it has a sign, and yet is no formula


def write_steps(path: Path, batch: Transitions) -> None:
    task = batch.task
    if task.layout.images or (task.actions.shape and not task.actions.continuous):
        raise InputError(
            "A table cannot hold images or actions with several parts. Export to Minari, by "
            "naming a folder."
        )
    table = pd.DataFrame(
        {"episode": batch.episode, "step": batch.step}
        | _observation_columns(task.layout, batch.observation)
        | _action_columns(task.actions.decode(batch.action))
        | {
            "reward": batch.reward,
            **dict(zip(task.cost_names, batch.cost.T, strict=True)),
            "terminated": batch.ended,
            "truncated": batch.last & ~batch.ended,
        }
        | ({"propensity": batch.propensity} if task.propensities == "logged" else {})
        | {
            NEXT + name: column
            for name, column in _observation_columns(task.layout, batch.next_observation).items()
        }
    )
    _write(path, table)


def write_sheet_with(
    path: Path, cells: Cells, renamed: Mapping[str, str], added: Mapping[str, Array]
) -> None:
    """A user's table, with its cells, separator and decimal mark as they were, and more columns."""
    sheet = cells.sheet
    own = {} if sheet.row_labels is None else {"": sheet.row_labels}
    own |= {renamed.get(name, name): sheet.columns[key] for key, name in sheet.names.items()}
    table = pd.DataFrame({name: pd.arrays.ArrowExtensionArray(each) for name, each in own.items()})
    decimal = "," if sheet.delimiter == ";" and cells.mark != "." else "."
    _write(path, table.assign(**added), sheet.delimiter.strip() or ",", decimal)


def _write(path: Path, table: pd.DataFrame, separator: str = ",", decimal: str = ".") -> None:
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(partial, index=False)
            return
        table = table.apply(lambda c: c if c.dtype.kind in "biufM" else c.map(_cell, "ignore"))
        separator = "\t" if path.suffix.lower() == ".tsv" else separator
        table.rename(columns=as_text).to_csv(
            partial, sep=separator, decimal=decimal, index=False, lineterminator="\n"
        )


def _cell(value: object) -> str:
    return text if _NUMBER.fullmatch(text := str(value)) else as_text(text)


def numbered_categories(layout: Layout) -> list[str]:
    """The columns that are categories but would read back as numbers."""
    columns = _observation_columns(layout, np.zeros((1, sum(p.columns for p in layout.parts))))
    return [name for name, column in columns.items() if _looks_numbered(column)]


def _looks_numbered(column: Array) -> bool:
    return column.dtype.kind == "i" or (column.dtype.kind == "U" and column[0].isdecimal())


def _action_columns(actions: Array) -> dict[str, Array]:
    if actions.ndim == 1:
        return {"action": actions}
    return {f"action_{i}": column for i, column in enumerate(actions.reshape(len(actions), -1).T)}


def _observation_columns(layout: Layout, rows: Array) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for part, values in layout.split(rows).items():
        name = "_".join(map(str, part.path if layout.names else ("obs", *part.path)))
        if part.labels:
            values = np.array(part.labels)[values]
        elif part.dates:
            values = pd.to_datetime(values.round(), unit="s").to_numpy()
        if part.shape:
            flat = values.reshape(len(values), -1)
            columns |= {f"{name}_{i}": column for i, column in enumerate(flat.T)}
        else:
            columns[name] = values
    return {name: columns[name] for name in layout.names or columns}

"""Writing tables: transitions, which `env=logs` reads back, and plans."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from rl.data.files import replacing
from rl.data.observations import Layout
from rl.data.transitions import Transitions
from rl.data.words import as_text
from rl.errors import InputError
from rl.logs.settings import NEXT
from rl.types import Array

TABLES = (".csv", ".tsv", ".parquet", ".feather", ".jsonl")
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
    write_blocks(path, [pa.Table.from_pandas(table, preserve_index=False)])


def write_blocks(
    path: Path, blocks: Iterable[Any], separator: str = ",", decimal: str = "."
) -> None:
    """Arrow tables of one schema, as one file of the kind that its suffix names."""
    blocks, suffix = iter(blocks), path.suffix.lower()
    first = next(blocks)
    with replacing(path) as partial:
        if suffix in (".parquet", ".feather"):
            with _binary_writer(partial, first.schema) as writer:
                for block in chain([first], blocks):
                    writer.write_table(block)
            return
        with partial.open("w", encoding="utf-8", newline="") as file:
            for block in chain([first], blocks):
                if suffix == ".jsonl":
                    rows = (to_json(row, inf_nan_mode="null") for row in block.to_pylist())
                    file.writelines(f"{row.decode()}\n" for row in rows)
                else:
                    frame = block.to_pandas(types_mapper=pd.ArrowDtype)
                    own = "\t" if suffix == ".tsv" else separator
                    _write_text(file, frame, own, decimal, with_header=block is first)


def _binary_writer(path: Path, schema: Any) -> Any:
    if path.suffix.lower() == ".feather":
        return pa.ipc.new_file(path, schema)
    # A dictionary only slows down a column of measurements.
    repeating = [each.name for each in schema if not pa.types.is_floating(each.type)]
    return pq.ParquetWriter(path, schema, use_dictionary=repeating)


def _write_text(
    file: TextIO, table: pd.DataFrame, separator: str, decimal: str, with_header: bool
) -> None:
    table = table.apply(lambda c: c if c.dtype.kind in "biufM" else c.map(_cell, "ignore"))
    table.rename(columns=as_text).to_csv(
        file, sep=separator, decimal=decimal, header=with_header, index=False, lineterminator="\n"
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

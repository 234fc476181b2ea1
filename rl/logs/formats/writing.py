"""Transitions as a table with a row per step, which `env=logs` reads back."""

from pathlib import Path

import numpy as np
import pandas as pd

from rl.data.observations import Layout
from rl.data.transitions import Transitions
from rl.data.words import as_text
from rl.errors import InputError
from rl.logs.settings import NEXT
from rl.types import Array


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
            "cost": batch.cost,
            "terminated": batch.ended,
            "truncated": batch.last & ~batch.ended,
        }
        | {
            NEXT + name: column
            for name, column in _observation_columns(task.layout, batch.next_observation).items()
        }
    )
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path, index=False)
    else:
        table = table.apply(lambda c: c if c.dtype.kind in "biuf" else c.map(as_text))
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        table.rename(columns=as_text).to_csv(path, sep=separator, index=False, lineterminator="\n")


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
        if part.shape:
            flat = values.reshape(len(values), -1)
            columns |= {f"{name}_{i}": column for i, column in enumerate(flat.T)}
        else:
            columns[name] = values
    return {name: columns[name] for name in layout.names or columns}

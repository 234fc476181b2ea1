"""Result tables as CSV, in which users' text stays text for a spreadsheet."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from rl.data.files import reading, write_text
from rl.data.words import as_text, from_text

# These are read back as text, even where they look like numbers.
USERS_TEXT = (
    "trial",
    "env",
    "learner",
    "task",
    "target",
    "source",
    "reason",
    "baseline",
    "winner",
    "in_the_way",
)
_NUMBER = re.compile(r"-?\d+\.?\d*(e[+-]?\d+)?")


def write_sheet(path: Path, rows: pd.DataFrame, settings: Iterable[str] = ()) -> None:
    """Text is escaped in every column. `settings` are those of typed values, often numbers."""
    escapes = dict.fromkeys(rows, as_text) | dict.fromkeys(settings, _setting)
    cells = rows.apply(lambda column: _with_texts_changed(column, escapes[column.name]))
    write_text(path, cells.rename(columns=as_text).to_csv(index=False, lineterminator="\n"))


def read_sheet(path: Path, settings: Iterable[str] = ()) -> pd.DataFrame:
    kinds = dict.fromkeys([*USERS_TEXT, *settings], str)
    with reading(path):
        rows = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""])
    return rows.apply(_with_texts_changed, args=(from_text,))


def _with_texts_changed(column: pd.Series, change: Callable[[str], str]) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    cells = [change(cell) if isinstance(cell, str) else cell for cell in column]
    kind = object if column.dtype == "category" else column.dtype
    return pd.Series(cells, column.index, dtype=kind)


def _setting(cell: str) -> str:
    return cell if _NUMBER.fullmatch(cell) else as_text(cell)

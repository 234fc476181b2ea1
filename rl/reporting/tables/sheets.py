"""Result tables as CSV, in which users' text stays text for a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from rl.data.files import reading, write_text
from rl.data.words import as_text, from_text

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
    """`settings` are columns of typed values, which are often numbers."""
    text = {key: rows[key].map(_setting, "ignore") for key in settings}
    text |= {key: rows[key].map(as_text, "ignore") for key in USERS_TEXT if key in rows}
    cells = rows.assign(**text).rename(columns=as_text)
    write_text(path, cells.to_csv(index=False, lineterminator="\n"))


def read_sheet(path: Path, settings: Iterable[str] = ()) -> pd.DataFrame:
    kinds = dict.fromkeys([*USERS_TEXT, *settings], str)
    with reading(path):
        rows = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""])
    return rows.assign(**{key: rows[key].map(from_text, "ignore") for key in kinds if key in rows})


def _setting(cell: str) -> str:
    return cell if _NUMBER.fullmatch(cell) else as_text(cell)

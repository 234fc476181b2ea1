"""Reading a printed segment or rule as a person would, with nothing from the product."""

import re

import numpy as np
import pandas as pd

from rl.types import Array


def rows_with(table: pd.DataFrame, text: str) -> Array:
    conditions = [] if text == "any values" else text.split(" and ")
    return np.all([np.ones(len(table), bool), *(_holds(table, c) for c in conditions)], axis=0)


def _holds(table: pd.DataFrame, text: str) -> Array:
    if found := re.fullmatch(r"\((.+?) ([>≤] .+) or is missing\)", text):
        return _holds(table, f"{found[1]} {found[2]}") | table[found[1]].isna().to_numpy()
    found = re.fullmatch(r"(.+?) (>|≤|is not|is(?! 1\))|has|lacks) (.+)", text)
    assert found, text
    name, verb, value = found.groups()
    cells = _column(table, name)
    if verb in ">≤":
        limit = pd.Timestamp(value) if cells.dtype.kind == "M" else float(value)
        return np.asarray(cells > limit if verb == ">" else cells <= limit)
    if verb in ("has", "lacks"):
        words = cells.str.lower().str.findall(r"\w+|[?!$%=]")
        return np.array([value.strip('"') in each for each in words]) == (verb == "has")
    if value in ("missing", "known"):
        return np.asarray(cells.isna() == (value == "missing")) == (verb == "is")
    same = cells.astype(str) == value if cells.dtype.kind not in "biuf" else cells == float(value)
    return np.asarray(same) == (verb == "is")


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name in table:
        return table[name]
    if "'s " in name:
        dates = table[name.partition("'s ")[0]].dt
        return dates.hour if name.endswith("hour") else dates.weekday + 1
    stem, _, index = name.rpartition("_")
    return table[stem].str[int(index)].astype(float)

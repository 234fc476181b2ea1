"""Excel, OpenDocument and Stata files, which pandas reads."""

import struct
from dataclasses import replace
from io import BytesIO
from typing import Any

from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.formats.sheets import Sheet, sheet_of_frame
from rl.logs.formats.text import MAX_TITLE_ROWS, header_score
from rl.logs.settings import ReadOptions

WORKBOOKS, STATA = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), ".dta"


def read_stata(name: str, content: bytes, options: ReadOptions) -> Sheet:
    """A column is read by its labels if every value has one, unless it is an outcome."""
    import pandas as pd

    try:
        frame = pd.read_stata(BytesIO(content))
        numbers = pd.read_stata(BytesIO(content), convert_categoricals=False)
    except (ValueError, struct.error, EOFError, KeyError) as error:
        raise InputError(f"{name} cannot be read as a Stata file ({error}).") from None
    outcomes = set(map(folded, (options.reward_key, *options.cost_roles.values())))
    for key, column in frame.select_dtypes("category").items():
        if folded(key) in outcomes or not all(isinstance(c, str) for c in column.cat.categories):
            frame[key] = numbers[key]
    # pandas saves its row labels as a column of this name.
    unnamed = frame.rename(columns={"index": ""}) if frame.columns[0] == "index" else frame
    return sheet_of_frame(unnamed.set_axis(frame.index + 1), name)


def read_workbook(name: str, content: bytes, options: ReadOptions) -> Sheet:
    """Its sheet whose header has the most known names. A warning names any others."""
    import pandas as pd
    from python_calamine import CalamineError

    try:
        pages = pd.read_excel(
            BytesIO(content), None, header=None, dtype=object, engine="calamine", na_filter=False
        )
    except (CalamineError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). Save it as CSV."
        ) from None
    known = {folded(column) for column in options.names}

    def score(place: tuple[Any, int]) -> tuple[int, int]:
        return header_score(list(map(str, pages[place[0]].iloc[place[1]])), known)

    filled = {title: page for title, page in pages.items() if len(page)}
    places = [(t, i) for t, page in filled.items() for i in range(min(len(page), MAX_TITLE_ROWS))]
    if not places:
        raise InputError(f"{name} is empty.")
    title, header = max(places, key=score)
    page = filled.pop(title)
    rows = page.iloc[header + 1 :]
    rows = rows.mask(rows == "").infer_objects().set_axis(page.iloc[header].map(str), axis=1)
    sheet = sheet_of_frame(rows.set_axis(rows.index + 1), name)
    warning = f"Only the sheet '{title}' of {name} was read, and not {listed(filled)}."
    return replace(sheet, warnings=(warning,) * bool(filled))

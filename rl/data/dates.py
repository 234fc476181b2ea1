"""Dates and times as seconds since 1970, in UTC where they name a zone."""

from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

import numpy as np

from rl.types import Array

ISO = "ISO8601"
DAY = 86_400

_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"),
)
_TIMES = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"


def formats_of(text: str) -> list[str]:
    """Every format in which this text is a date."""
    if text[:4].isdecimal() and text[4:5] == text[7:8] == "-":
        return [ISO]
    found = []
    for form in map("".join, product(_DAYS, _TIMES)):
        with suppress(ValueError):
            datetime.strptime(text, form)
            found.append(form)
    return found


def seconds_of(cells: Any, form: str) -> Array:
    """NaN where a cell is not a date in this format or in ISO's."""
    import pandas as pd

    cells, seconds = pd.Series(cells), np.full(len(cells), np.nan)
    for each in dict.fromkeys([form, ISO]):
        unread = np.isnan(seconds)
        moments = pd.to_datetime(cells[unread], format=each, utc=True, errors="coerce")
        seconds[unread] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds


def weekday_and_hour(seconds: Any) -> list[Any]:
    """Monday is 0. It takes NumPy's arrays and ONNX's."""
    return [(seconds // DAY + 3) % 7, seconds // 3600 % 24]

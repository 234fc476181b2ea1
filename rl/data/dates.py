"""Dates and times as seconds since 1970, as a clock shows them."""

import re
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
_OFFSET = re.compile(r"\d:\d\d(?:\.\d+)?(\s?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))\s*$")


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


def zone_of(text: str) -> str | None:
    """UTC if it says so. Any other offset may change with the season, so it names no zone."""
    offset = _OFFSET.search(text)
    return "UTC" if offset and not offset[1].strip(" ZUTC+:0") else None


def seconds_of(cells: Any, form: str, zone: str | None) -> Array:
    """NaN where a cell is not a date in this format or in ISO's.

    A time that names a zone is moved to the clock of `zone` or, without one, keeps its own.
    """
    import pandas as pd

    def on_the_clock(cell: Any) -> Any:
        if isinstance(cell, pd.Period):
            return cell.to_timestamp()
        if isinstance(cell, str) and zone != "UTC" and (offset := _OFFSET.search(cell)):
            if not zone:
                return cell[: offset.start(1)]
            cell = pd.to_datetime(cell, format=ISO, errors="coerce")
        if getattr(cell, "tzinfo", None):
            return (pd.Timestamp(cell).tz_convert(zone) if zone else cell).replace(tzinfo=None)
        return cell

    cells, seconds = pd.Series(cells), np.full(len(cells), np.nan)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = (cells.dt.tz_convert(zone) if zone else cells).dt.tz_localize(None)
    elif cells.dtype.kind != "M":
        cells = cells.astype(object).map(on_the_clock)
    for each in dict.fromkeys([form, ISO]):
        unread = np.isnan(seconds)
        moments = pd.to_datetime(cells[unread], format=each, utc=True, errors="coerce")
        seconds[unread] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds


def weekday_and_hour(seconds: Any) -> list[Any]:
    """Monday is 0. It takes NumPy's arrays and ONNX's."""
    return [(seconds // DAY + 3) % 7, seconds // 3600 % 24]

"""Leaving out rows that are no data: a Total at the foot, and dashes under the header."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rl.data.sums import ends_in_sums
from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import Sheet
from rl.types import Array


def without_sums(sheet: Sheet, decimal: str | None) -> Sheet:
    """The table without a last row that only adds up the others, or a first one of dashes."""
    first = [each[0].as_py() for each in sheet.columns.values()]
    if len(sheet.rows) > 1 and set("".join(str(x) for x in first if x is not None)) == {"-"}:
        sheet = _without(sheet, 0, "holds only dashes")

    def numbers() -> Iterator[Array]:
        for key in sheet.columns:
            with suppress(InputError):
                yield Cells(sheet, decimal).numbers(key, gaps=True)

    columns = [each for each in (sheet.row_labels, *sheet.columns.values()) if each is not None]
    if not ends_in_sums([sheet.rows[-1], *(each[-1].as_py() for each in columns)], numbers()):
        return sheet
    return _without(sheet, len(sheet.rows) - 1, "is a Total of the other rows")


def _without(sheet: Sheet, row: int, reason: str) -> Sheet:
    warning = f"{sheet.place(row)} {reason}, and is left out."
    kept = sheet.filtered(np.arange(len(sheet.rows)) != row)
    return replace(kept, warnings=(*sheet.warnings, warning))

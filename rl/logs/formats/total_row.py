"""Leaving out the Total at the foot of a sheet."""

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
    """The table without a last row that only adds up the others."""

    def numbers() -> Iterator[Array]:
        for key in sheet.columns:
            with suppress(InputError):
                yield Cells(sheet, decimal).numbers(key, gaps=True)

    columns = [each for each in (sheet.row_labels, *sheet.columns.values()) if each is not None]
    if not ends_in_sums([sheet.rows[-1], *(each[-1].as_py() for each in columns)], numbers()):
        return sheet
    last = len(sheet.rows) - 1
    warning = f"{sheet.place(last)} is a Total of the other rows, and is left out."
    kept = sheet.filtered(np.arange(last + 1) < last)
    return replace(kept, warnings=(*sheet.warnings, warning))

"""The row of sums that a spreadsheet often ends in."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rl.data.words import folded
from rl.types import Array

LABELS = {"total", "totals", "grand total", "sum", "all", "summe", "gesamt", "totale", "totaal"}


def ends_in_sums(last_row: Iterable[Any], columns: Iterable[Array]) -> bool:
    """A firm may be called Total, so some column of numbers must add up too."""
    return any(folded(cell).rstrip(": ") in LABELS for cell in last_row) and any(
        np.count_nonzero(np.nan_to_num(each[:-1])) > 1
        and np.isclose(each[-1], np.nansum(each[:-1]), rtol=1e-3, atol=0)
        for each in columns
    )

"""Any column as its distinct values, whether or not a policy reads it."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rl.errors import InputError
from rl.logs.formats.cells import Cells
from rl.types import Array

EXACT_WHOLE_NUMBERS = 2**53  # a float would merge larger identifiers


class Levels(NamedTuple):
    codes: Array  # each row's position among the distinct values, in their order
    gaps: Array  # the rows with no value
    numbers: Array | None  # each row's, or None for names
    is_date: bool = False

    def take(self, rows: Array) -> "Levels":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Levels(self.codes[rows], self.gaps[rows], numbers, self.is_date)

    @property
    def are_whole(self) -> bool:
        return self.numbers is not None and not (self.numbers[~self.gaps] % 1).any()

    @property
    def have_fractions(self) -> bool:
        return self.numbers is not None and not self.are_whole


def levels_in(cells: Cells, key: str) -> Levels:
    with suppress(InputError):  # what cannot be read as dates or numbers counts as names
        dates = cells.dates_or_none(key)
        numbers = dates[0] if dates else cells.numbers_or_none(key, "")
        if numbers is not None and not (np.abs(numbers) >= EXACT_WHOLE_NUMBERS).any():
            codes = np.unique(numbers, return_inverse=True)[1]
            return Levels(codes, np.isnan(numbers), numbers, bool(dates))
    codes, words = cells.words(key)
    ranks = np.argsort(np.argsort(np.array(words, object)))
    return Levels(ranks[codes], cells.gaps(key), None)

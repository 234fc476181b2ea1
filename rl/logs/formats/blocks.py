"""A table that may not fit in memory, as even blocks and as a random sample of its rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rl.data.texts import MAX_WORDS
from rl.data.words import folded
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import Sheet, joined_sheets
from rl.types import Array

BLOCK_VALUES, BLOCK_ROWS = 2**21, (2**12, 2**17)
# A sample has this share of the rows, but at least so many, and at most so many values or rows.
SHARE, LEAST_ROWS, MOST_VALUES, MOST_OF_WIDE_ROWS = 0.35, 300_000, 2**24, 100_000
SLACK = 1.1  # a table that is hardly larger than a sample is read whole
LONGEST_NAME = 40  # bytes, on average. Longer cells are taken for free text.
LARGEST_UNIT = 100  # rows, on average. A sample of larger units would hold too few of them.


def block_rows(width: int) -> int:
    return int(np.clip(BLOCK_VALUES // max(1, width), *BLOCK_ROWS))


def in_blocks(pieces: Iterable[Sheet], rows: int | None = None) -> Iterator[Sheet]:
    """Blocks of so many rows, however the pieces were cut. The last has up to twice as many."""
    waiting: list[Sheet] = []
    for piece in pieces:
        waiting.append(piece)
        size = rows or block_rows(len(piece.columns))
        if (count := sum(len(each.rows) for each in waiting)) >= 2 * size:
            joined, end = joined_sheets(waiting), (count // size - 1) * size
            yield from (joined.sliced(at, at + size) for at in range(0, end, size))
            waiting = [joined.sliced(end, count)]
    yield joined_sheets(waiting)


class Draw(NamedTuple):
    """Which rows of a table are in its sample. It goes by their places, or by their units."""

    rows: int  # of the whole table
    share: float
    unit_key: str | None = None

    def luck(self, block: Sheet, first: int) -> Array:
        """For each row a number from 0 to 1, which looks random and is the same in every pass."""
        hashes = pd.util.hash_array(np.arange(first, first + len(block.rows)))
        if self.unit_key:
            cells = Cells(block, None)
            codes, words = cells.words(self.unit_key)
            of_units = pd.util.hash_array(np.array(words, object))[codes]
            hashes = np.where(cells.gaps(self.unit_key), hashes, of_units)
        return np.asarray(hashes / 2.0**64)

    def others(self, pieces: Iterable[Sheet]) -> Iterator[Sheet]:
        """The rows that are not in the sample."""
        first = 0
        for block in in_blocks(pieces):
            yield block.filtered(self.luck(block, first) >= self.share)
            first += len(block.rows)


def sample_of(pieces: Iterable[Sheet], unit_key: str | None) -> tuple[Sheet, Draw]:
    """The sample, in the table's order, after one pass. A small table is its own."""
    kept: list[tuple[Sheet, Array]] = []
    draw, width = Draw(0, 1.0), 0
    for block in in_blocks(pieces):
        width = width or _width_of(block)
        if not kept and unit_key and _has_small_units(block, folded(unit_key)):
            draw = draw._replace(unit_key=folded(unit_key))
        kept.append((block, draw.luck(block, draw.rows)))
        rows = draw.rows + len(block.rows)
        draw = draw._replace(rows=rows, share=_share_of(rows, width))
        if sum(len(luck) for _, luck in kept) > SLACK * draw.share * rows:
            kept = _thinned(kept, draw.share)
    return joined_sheets([sheet for sheet, _ in _thinned(kept, draw.share)]), draw


def _width_of(block: Sheet) -> int:
    """About how many values a row becomes. A free text has one for each of its words."""
    texts = (cells for cells in block.columns.values() if pa.types.is_string(cells.type))
    lengths = (pc.mean(pc.binary_length(cells)).as_py() or 0 for cells in texts)
    return len(block.columns) + MAX_WORDS * sum(length > LONGEST_NAME for length in lengths)


def _share_of(rows: int, columns: int) -> float:
    """It never rises with the rows, so a row that has left the sample is not needed again."""
    wanted = min(max(SHARE * rows, LEAST_ROWS), max(MOST_VALUES / columns, MOST_OF_WIDE_ROWS))
    return 1.0 if rows <= SLACK * wanted else wanted / rows


def _thinned(kept: list[tuple[Sheet, Array]], share: float) -> list[tuple[Sheet, Array]]:
    if share == 1:
        return kept
    return [(sheet.filtered(luck < share), luck[luck < share]) for sheet, luck in kept]


def _has_small_units(block: Sheet, key: str) -> bool:
    return key in block.columns and len(block.rows) <= LARGEST_UNIT * len(
        block.columns[key].unique()
    )

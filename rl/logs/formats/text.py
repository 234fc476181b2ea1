"""Delimited text as columns of strings."""

import codecs
import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rl.data.words import folded
from rl.errors import InputError
from rl.logs.formats.sheets import Sheet, sheet_of_columns
from rl.logs.settings import MAX_COLUMNS, ReadOptions

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 100
HEAD_BYTES = 2**20  # in which the header is sought
MAX_ROW_BYTES = 2**24


def read_text(path: str, opened: Callable[[], Any], options: ReadOptions) -> Iterator[Sheet]:
    """The table, a piece at a time. `opened` gives the bytes."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f"{DELIMITERS} "):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    try:
        delimiter, title_rows, header = _find_header(path, opened, options)
        names = [str(i) for i in range(len(header))]
        reader = pyarrow.csv.open_csv(
            opened(),
            # With threads, Arrow does not know which row is wrong.
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=MAX_ROW_BYTES,
                skip_rows=title_rows,
                column_names=names,
                encoding=options.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        read = title_rows  # the lines so far, with those that were skipped
        for piece in reader:
            later = np.array([number for number in skipped if number > read], int)
            rows = np.setdiff1d(np.arange(len(piece) + len(later)) + read + 1, later)[: len(piece)]
            body = np.s_[int(read == title_rows) :]  # without the header
            read = int(rows[-1]) if len(rows) else read
            columns = pa.table(piece)[body].columns
            yield sheet_of_columns(path, header, columns, rows[body], delimiter)
    except MemoryError:
        raise
    except (UnicodeError, LookupError, pa.ArrowException, OSError) as error:
        if ragged:
            raise InputError(
                f"{path}, row {ragged[0].number} has {ragged[0].actual_columns} cells, and the "
                f"header has {ragged[0].expected_columns}: {ragged[0].text[:80]!r}. Complete the "
                "row, quote a value that holds the separator, or remove a row that is no step."
            ) from None
        if isinstance(error, UnicodeError | LookupError) or "UTF8" in str(error):
            raise InputError(
                f"{path} is not {options.encoding} text. Save it as CSV UTF-8, or name its "
                "encoding, such as env.encoding=cp1252 or env.encoding=utf-16."
            ) from None
        if "straddl" in str(error):
            raise InputError(
                f"{path} has a row of over {MAX_ROW_BYTES // 2**20} MB. Close any quotation mark "
                "that is left open, or save the table as Parquet."
            ) from None
        raise InputError(f"{path} cannot be read as a table ({error}).") from None


def header_score(row: list[str], known: set[str]) -> tuple[int, int]:
    """How like a header a row is: the known names that it holds, and then its filled cells."""
    filled = [bool(cell.strip()) for cell in row]
    # A header's first cell is empty above the row labels that pandas and R write.
    return len(known & set(map(folded, row))), sum(filled[1:]) + any(filled)


def _first_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that may be the header, each with the number of lines above it."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    lines = 0
    # A cell that is too long for this reader is data, so the header lies above it.
    with suppress(csv.Error):
        for row in islice(reader, MAX_TITLE_ROWS + 1):
            yield lines, row
            lines = reader.line_num


def _find_header(
    path: str, opened: Callable[[], Any], options: ReadOptions
) -> tuple[str, int, list[str]]:
    """The delimiter, the lines above the header, and the header: the row with most known names."""
    with opened() as stream:
        head = stream.read(HEAD_BYTES)
    text = codecs.getincrementaldecoder(options.encoding)().decode(head).removeprefix("\ufeff")
    if "\0" in text:
        raise UnicodeError
    known = {folded(name) for name in options.names}
    best, found = (0, 0), None
    for delimiter in f"{DELIMITERS} ":
        if delimiter == " " and best != (0, 1):
            break  # spaces separate only where nothing else does
        for lines, row in _first_rows(text, delimiter):
            score = header_score(row, known)
            if score > best:
                best, found = score, (delimiter, lines, row)
            if score[0] >= 3:
                break
    if found is None:
        raise InputError(f"{path} is empty.")
    if len(found[2]) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(found[2]):,} columns; the limit is {MAX_COLUMNS:,}.")
    return found

"""Files as one table of cells, which knows the file and row that each cell came from."""

import codecs
import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from rl.data.files import reading
from rl.data.words import folded, from_text, listed
from rl.errors import InputError
from rl.logs.settings import ReadOptions
from rl.types import Array

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 100
MAX_COLUMNS = 5_000
MAX_ROW_BYTES = 2**20


@dataclass
class Sheet:
    columns: dict[str, Any]  # Arrow arrays, by folded name
    names: dict[str, str]  # each name as written
    rows: Array  # numbered as a spreadsheet shows them, or a DataFrame's own labels
    files: list[tuple[Path | str, int]]  # each file, and how many rows it and those before it hold
    delimiter: str = ","

    def file_of(self, index: Array | int) -> Array:
        return np.asarray(np.searchsorted([end for _, end in self.files], index, side="right"))

    def place(self, index: int, column: str | None = None) -> str:
        row = f"{self.files[self.file_of(index)][0]}, row {self.rows[index]}"
        return f"{row}, column '{self.names[column]}'" if column else row

    def stacked(self, below: dict[str, str]) -> "Sheet":
        """Some columns, each with another below it, so that both are read in one way."""
        columns = {key: _joined([self.columns[key], self.columns[below[key]]]) for key in below}
        names = {key: f"{self.names[key]}' or '{self.names[below[key]]}" for key in below}
        files = [*self.files, *((path, end + len(self.rows)) for path, end in self.files)]
        return Sheet(columns, names, np.tile(self.rows, 2), files, self.delimiter)


def read_sheets(paths: Sequence[Path], options: ReadOptions) -> Sheet:
    first, *others = sheets = [_read(path, options) for path in paths]
    for sheet in others:
        if odd := sheet.names.keys() ^ first.names.keys():
            raise InputError(
                f"{first.files[0][0]} and {sheet.files[0][0]} differ in the columns "
                f"{listed(sorted(odd))}. A folder of logs may hold only files of one kind."
            )
    ends = np.cumsum([len(sheet.rows) for sheet in sheets]).tolist()
    if not ends[-1]:
        raise InputError(f"{paths[0]} has a header but no rows.")
    columns = {key: _joined([sheet.columns[key] for sheet in sheets]) for key in first.columns}
    rows = np.concatenate([sheet.rows for sheet in sheets])
    return Sheet(columns, first.names, rows, list(zip(paths, ends, strict=True)), first.delimiter)


def sheet_of_frame(frame: Any, name: str) -> Sheet:
    """From a pandas DataFrame. Named levels of its index count as columns."""
    if frame.empty:
        raise InputError(f"{name} has no rows.")
    named = [level for level in frame.index.names if level is not None and level not in frame]
    rows, frame = (
        frame.index.to_flat_index().to_numpy(),
        frame.reset_index(named) if named else frame,
    )

    def cells(column: Any) -> Any:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # numbers and words in one column
            return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)

    table = pa.table([cells(column) for _, column in frame.items()], names=list(map(str, frame)))
    return _sheet(name, *_plain_columns(table), rows, ",")


def blank(cells: Any) -> Array:
    if pa.types.is_string(cells.type):
        cells = pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True)
        return np.asarray(cells)
    return np.asarray(pc.is_null(cells, nan_is_null=True))


def _joined(pieces: list[Any]) -> Any:
    if len({piece.type for piece in pieces}) > 1:
        pieces = [piece.cast(pa.string()) for piece in pieces]
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)


def _read(path: Path, options: ReadOptions) -> Sheet:
    if path.suffix.lower() in (".parquet", ".pq"):
        with reading(path), pq.ParquetFile(path) as file:
            table = file.read()
        header, columns = _plain_columns(table)
        rows, delimiter = np.arange(1, len(table) + 1), ","
    else:
        header, columns, rows, delimiter = _read_text(path, options)
    return _sheet(path, header, columns, rows, delimiter)


def _sheet(
    path: Path | str, header: list[str], columns: list[Any], rows: Array, delimiter: str
) -> Sheet:
    """Without the empty rows and the unnamed columns that spreadsheets and pandas leave."""
    empty = np.arange(len(rows))
    for cells in columns:
        empty = empty[blank(cells if len(empty) == len(rows) else cells.take(empty))]
    if len(empty):
        filled = np.delete(np.arange(len(rows)), empty)
        rows = rows[filled]
        for i, cells in enumerate(columns):
            columns[i] = cells.take(filled)
    sheet = Sheet({}, {}, rows, [(path, len(rows))], delimiter)
    for number, (name, cells) in enumerate(zip(header, columns, strict=True), 1):
        name = from_text(" ".join(name.split()))
        if not name or name.startswith(("Unnamed: ", "__index_level_")):
            # pandas and R write their row labels like this, and spreadsheets their spare columns.
            if number == 1 or name or blank(cells).all():
                continue
            raise InputError(f"{path}: column {number} holds values but has no name. Name it.")
        if folded(name) in sheet.names:
            raise InputError(f"{path} has two columns named '{name}'. Rename or remove one.")
        sheet.columns[folded(name)], sheet.names[folded(name)] = cells, name
    return sheet


def _plain_columns(table: Any) -> tuple[list[str], list[Any]]:
    """Parquet's richer types as plain ones. A column of equally long lists becomes several."""
    header, columns = [], []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        kind = cells.type
        if pa.types.is_dictionary(kind):
            cells = cells.cast(kind := kind.value_type)
        if pa.types.is_large_string(kind) or pa.types.is_null(kind):
            cells = cells.cast(pa.string())
        if hasattr(kind, "value_field") and not cells.null_count:
            lengths = pc.list_value_length(cells).unique().to_pylist()
            if len(lengths) == 1 and 0 < lengths[0] <= MAX_COLUMNS:
                header += [f"{name}_{i}" for i in range(lengths[0])]
                columns += [pc.list_element(cells, i) for i in range(lengths[0])]
                continue
        header.append(name)
        columns.append(cells)
    return header, columns


def _read_text(path: Path, options: ReadOptions) -> tuple[list[str], list[Any], Array, str]:
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f"{DELIMITERS} "):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    try:
        delimiter, title_rows, header = _find_header(path, options)
        names = [str(i) for i in range(len(header))]
        table = pyarrow.csv.read_csv(
            path,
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
    except (UnicodeError, LookupError, csv.Error, pa.ArrowException, OSError) as error:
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
        raise InputError(f"{path} cannot be read as a table ({error}).") from None
    rows = np.arange(1, title_rows + len(table) + len(skipped) + 1)
    rows = np.delete(rows, np.array(skipped, int) - 1)[title_rows + 1 :]
    return header, table.slice(1).columns, rows, delimiter


def _find_header(path: Path, options: ReadOptions) -> tuple[str, int, list[str]]:
    """The delimiter, the lines above the header, and the header: the row with most known names."""
    with pa.input_stream(path) as stream:
        head = stream.read(MAX_ROW_BYTES)
    text = codecs.getincrementaldecoder(options.encoding)().decode(head).removeprefix("\ufeff")
    if "\0" in text:
        raise UnicodeError
    known = {folded(name) for name in options.roles.values()}
    best, found = (0, 0), None
    for delimiter in DELIMITERS:
        reader, lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 0
        for row in islice(reader, MAX_TITLE_ROWS + 1):
            matches = len(known & set(map(folded, row)))
            merit = matches, sum(bool(cell.strip()) for cell in row)
            if merit > best:
                best, found = merit, (delimiter, lines, row)
            if matches >= 3:
                break
            lines = reader.line_num
    if found is None:
        raise InputError(f"{path} is empty.")
    if len(found[2]) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(found[2]):,} columns; the limit is {MAX_COLUMNS:,}.")
    return found

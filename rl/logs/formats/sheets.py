"""One table of cells, which knows the file and row that each cell came from."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rl.data.columns import is_list, numbers_listed
from rl.data.words import folded, from_text, listed
from rl.errors import InputError
from rl.logs.settings import MAX_COLUMNS
from rl.types import Array

DATAFRAME = "DataFrame"  # what stands for its path


@dataclass
class Sheet:
    columns: dict[str, Any]  # Arrow arrays, by folded name
    names: dict[str, str]  # each name as written
    rows: Array  # numbered as a spreadsheet shows them, or a DataFrame's own labels
    files: list[tuple[Path | str, int]]  # each file, and how many rows it and those before it hold
    delimiter: str = ","
    warnings: tuple[str, ...] = ()
    row_labels: Any = None  # the first column, if it has no name

    def file_of(self, index: Array | int) -> Array:
        return np.asarray(np.searchsorted([end for _, end in self.files], index, side="right"))

    def place(self, index: int, column: str | None = None) -> str:
        row = f"{self.files[self.file_of(index)][0]}, row {self.rows[index]}"
        return f"{row}, column '{self.names[column]}'" if column else row

    def filtered(self, kept: Array) -> "Sheet":
        columns = {key: cells.filter(kept) for key, cells in self.columns.items()}
        files = [(path, int(kept[:end].sum())) for path, end in self.files]
        labels = None if self.row_labels is None else self.row_labels.filter(kept)
        return replace(self, columns=columns, rows=self.rows[kept], files=files, row_labels=labels)

    def sliced(self, start: int, end: int) -> "Sheet":
        """Only a first slice keeps the warnings, so that they are given once."""
        columns = {key: cells[start:end] for key, cells in self.columns.items()}
        first, last = self.file_of(np.array([start, end - 1])).tolist()
        files = [(path, min(stop, end) - start) for path, stop in self.files[first : last + 1]]
        labels = None if self.row_labels is None else self.row_labels[start:end]
        part = replace(self, columns=columns, rows=self.rows[start:end], files=files)
        return replace(part, row_labels=labels, warnings=() if start else self.warnings)

    def stacked(self, below: dict[str, str]) -> "Sheet":
        """Some columns, each with another below it, so that both are read in one way."""
        columns = {key: _joined([self.columns[key], self.columns[below[key]]]) for key in below}
        names = {key: f"{self.names[key]}' or '{self.names[below[key]]}" for key in below}
        files = [*self.files, *((path, end + len(self.rows)) for path, end in self.files)]
        return Sheet(columns, names, np.tile(self.rows, 2), files, self.delimiter)


def joined_sheets(sheets: Sequence[Sheet]) -> Sheet:
    first, *others = sheets
    for sheet in others:
        if odd := sheet.names.keys() ^ first.names.keys():
            if first.files[0][0] == sheet.files[0][0]:
                raise InputError(
                    f"{sheet.place(0)}: the rows from here on differ from those before in the "
                    f"columns {listed(sorted(odd))}. Give every row the same columns."
                )
            raise InputError(
                f"{first.files[0][0]} and {sheet.files[0][0]} differ in the columns "
                f"{listed(sorted(odd))}. A folder of logs may hold only files of one kind."
            )
    ends = np.cumsum([len(sheet.rows) for sheet in sheets]).tolist()
    if not ends[-1]:
        raise InputError(f"{first.files[0][0]} has a header but no rows.")
    columns = {key: _joined([sheet.columns[key] for sheet in sheets]) for key in first.columns}
    rows = np.concatenate([sheet.rows for sheet in sheets])
    starts = zip(sheets, [0, *ends], strict=False)
    files = list({path: at + end for sheet, at in starts for path, end in sheet.files}.items())
    labels = [sheet.row_labels for sheet in sheets]
    row_labels = None if any(each is None for each in labels) else _joined(labels)
    warnings = tuple(text for sheet in sheets for text in sheet.warnings)
    return Sheet(columns, first.names, rows, files, first.delimiter, warnings, row_labels)


def sheet_of_frame(frame: Any, name: str) -> Sheet:
    """From a pandas DataFrame. Named levels of its index count as columns."""
    if frame.empty:
        raise InputError(f"{name} has no rows.")
    check_width(name, frame.shape[1])
    named = [level for level in frame.index.names if level is not None and level not in frame]
    rows = frame.index.to_flat_index().to_numpy()
    frame = frame.reset_index(named) if named else frame
    table = pa.table([cells_of(each) for _, each in frame.items()], names=list(map(str, frame)))
    return sheet_of_columns(name, *_plain_columns(table), rows, ",")


def cells_of(column: Any) -> Any:
    """A pandas column in a plain type: a duration as seconds, and a period as its start."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        if isinstance(kind := column.cat.categories.dtype, pd.IntervalDtype):
            column = column.cat.rename_categories(str)
        elif isinstance(kind, pd.PeriodDtype) or kind.kind == "m":
            column = column.astype(kind)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if not isinstance(column.dtype, pd.IntervalDtype):
        with suppress(pa.ArrowException, OverflowError):  # numbers and words in one column
            return pa.array(column, from_pandas=True)
    return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)


def blank(cells: Any) -> Array:
    if pa.types.is_string(cells.type):
        cells = pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True)
        return np.asarray(cells)
    return np.asarray(pc.is_null(cells, nan_is_null=True))


def common_type(kinds: Collection[Any]) -> Any:
    """The Arrow type that holds values of all these."""
    if len(distinct := set(kinds)) == 1:
        return distinct.pop()
    are_numbers = all(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        for kind in distinct
    )
    if distinct and all(map(pa.types.is_integer, distinct)):
        return pa.int64()
    return pa.float64() if distinct and are_numbers else pa.string()


def as_type(cells: Any, kind: Any) -> Any:
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells), kind)])
    return cells.cast(kind, safe=False)


def _joined(pieces: list[Any]) -> Any:
    filled = [piece for piece in pieces if piece.null_count < len(piece)]
    kind = common_type([piece.type for piece in filled or pieces])
    return pa.chunked_array([c for piece in pieces for c in as_type(piece, kind).chunks], kind)


def sheets_of_tables(tables: Iterable[Any], name: str) -> Iterator[Sheet]:
    """From the Arrow tables that are the pieces of one."""
    first = 1
    for table in tables:
        check_width(name, table.num_columns)
        rows = np.arange(first, first := first + len(table))
        yield sheet_of_columns(name, *_plain_columns(table), rows, ",")


def check_width(name: Path | str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def sheet_of_columns(
    path: Path | str, header: list[str], columns: list[Any], rows: Array, delimiter: str
) -> Sheet:
    """Without the empty rows and the unnamed columns that spreadsheets and pandas leave."""
    check_width(path, len(header))
    empty = np.arange(len(rows))
    for cells in columns:
        empty = empty[blank(cells if len(empty) == len(rows) else cells.take(empty))]
    if len(empty):
        filled = np.delete(np.arange(len(rows)), empty)
        rows = rows[filled]
        for i, cells in enumerate(columns):
            columns[i] = cells.take(filled)
    header, columns = _with_lists_apart(header, columns)
    check_width(path, len(header))
    sheet = Sheet({}, {}, rows, [(path, len(rows))], delimiter)
    for number, (name, cells) in enumerate(zip(header, columns, strict=True), 1):
        name = from_text(" ".join(name.split()))
        if not name or name.startswith(("Unnamed: ", "__index_level_")):
            # pandas and R write their row labels like this, and spreadsheets their spare columns.
            if number == 1 or name or blank(cells).all():
                if number == 1 and not blank(cells).all():
                    sheet.row_labels = cells
                continue
            raise InputError(f"{path}: column {number} holds values but has no name. Name it.")
        if folded(name) in sheet.names:
            raise InputError(f"{path} has two columns named '{name}'. Rename or remove one.")
        sheet.columns[folded(name)], sheet.names[folded(name)] = cells, name
    return sheet


def _plain_columns(table: Any) -> tuple[list[str], list[Any]]:
    """Parquet's richer types as plain ones."""
    columns = []
    for cells in table.columns:
        if pa.types.is_duration(cells.type) or isinstance(cells.type, pa.ExtensionType):
            cells = pa.chunked_array([cells_of(cells.to_pandas())])
        kind = cells.type
        if pa.types.is_dictionary(kind):
            kind = pa.string() if pa.types.is_string_view(kind.value_type) else kind.value_type
            decoded = (each.dictionary.cast(kind).take(each.indices) for each in cells.chunks)
            cells = pa.chunked_array(list(decoded), kind)
        if (
            pa.types.is_large_string(kind)
            or pa.types.is_string_view(kind)
            or pa.types.is_null(kind)
        ):
            cells = cells.cast(pa.string())
        columns.append(cells)
    return table.column_names, columns


def _with_lists_apart(names: list[str], given: list[Any]) -> tuple[list[str], list[Any]]:
    """A column of equally long lists, such as an embedding, becomes one for each element."""
    header, columns = [], []
    for name, cells in zip(names, given, strict=True):
        lists = cells
        if pa.types.is_string(cells.type) and len(cells) and is_list(cells[0].as_py()):
            with suppress(ValueError, AttributeError):
                lists = pa.chunked_array([list(map(numbers_listed, cells.to_pylist()))])
        if hasattr(lists.type, "value_field") and not lists.null_count:
            lengths = pc.list_value_length(lists).unique().to_pylist()
            if len(lengths) == 1 and 0 < lengths[0] <= MAX_COLUMNS:
                header += [f"{name}_{i}" for i in range(lengths[0])]
                columns += [pc.list_element(lists, i) for i in range(lengths[0])]
                continue
        header.append(name)
        columns.append(cells)
    return header, columns

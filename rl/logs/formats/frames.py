"""Tables that a program holds: those of pandas, Polars, Arrow and DuckDB, through Narwhals."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from rl.errors import InputError
from rl.logs.formats.sheets import Sheet, sheet_of_frame, sheets_of_tables
from rl.logs.formats.table_files import parquet_pieces

NAME = "The DataFrame"
OF_ARROW = pa.Table, pa.RecordBatch, pa.RecordBatchReader


class Spooled:
    """Rows that were fetched once into temporary files, so that each pass meets the same ones."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._folder = TemporaryDirectory(prefix="budgeted-rl-")
        self.folder = Path(self._folder.name)

    def sheets(self) -> Iterator[Sheet]:
        files = sorted(self.folder.iterdir())
        tables = (table for file in files for table in parquet_pieces(pa.OSFile(str(file))))
        return sheets_of_tables(tables, self.name)


def is_frame(source: Any) -> bool:
    return isinstance(source, OF_ARROW) or isinstance(
        nw.from_native(source, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def held(frame: Any) -> Any:
    """The table in a form that `sheets_of` reads. A lazy one may not fit in memory."""
    if isinstance(frame, pa.RecordBatchReader):  # it can be read only once
        return frame.read_all()
    if isinstance(frame, pd.DataFrame) or not _is_lazy(frame):
        return frame
    spooled = Spooled(NAME)
    try:
        nw.from_native(frame).sink_parquet(spooled.folder / "rows.parquet")
    except Exception as error:  # each library has errors of its own
        raise InputError(f"The table's query failed: {error}") from None
    return spooled


def sheets_of(frame: Any) -> Iterator[Sheet]:
    if isinstance(frame, Spooled):
        return frame.sheets()
    if isinstance(frame, pd.DataFrame):
        return iter([sheet_of_frame(frame, NAME)])
    return sheets_of_tables([as_arrow(frame)], NAME)


def as_arrow(frame: Any) -> Any:
    """All its rows, as an Arrow table."""
    if isinstance(frame, OF_ARROW):
        return pa.table(frame)
    own = nw.from_native(frame)
    try:
        return (own.collect() if isinstance(own, nw.LazyFrame) else own).to_arrow()
    except Exception as error:  # each library has errors of its own
        raise InputError(
            f"The table cannot be read as Arrow ({error}). Mend any query, and cast or drop any "
            "column of an unusual type."
        ) from None


def with_columns(table: Any, renamed: Mapping[str, str], added: Mapping[str, Any]) -> Any:
    """An Arrow table with more columns. Where those are shorter, they end in gaps."""
    table = table.rename_columns([renamed.get(name, name) for name in table.column_names])
    for name, values in added.items():
        cells = pa.array(values)
        gaps = pa.nulls(len(table) - len(cells), cells.type)
        table = table.append_column(name, pa.chunked_array([cells, gaps]))
    return table


def as_kind_of(frame: Any, table: Any) -> Any:
    """An Arrow table, as the same kind of thing that `frame` is."""
    if isinstance(frame, pa.RecordBatch):
        return table.combine_chunks().to_batches()[0]
    if isinstance(frame, OF_ARROW):
        return table.to_reader() if isinstance(frame, pa.RecordBatchReader) else table
    library = nw.from_native(frame).implementation
    if _is_lazy(frame):
        return nw.from_native(table).lazy(library).to_native()
    return nw.from_arrow(table, backend=library).to_native()


def _is_lazy(frame: Any) -> bool:
    return isinstance(nw.from_native(frame, pass_through=True), nw.LazyFrame)

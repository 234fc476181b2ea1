"""A file, a folder or a zip archive of tables, a piece at a time. Whatever is left out is named."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from rl.data.file_access import files_in
from rl.data.files import reading
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.formats import sheets
from rl.logs.formats.sheets import Sheet
from rl.logs.formats.text import read_text
from rl.logs.formats.workbooks import STATA, WORKBOOKS, read_stata, read_workbook
from rl.logs.settings import ReadOptions

PARQUET, TEXT, MAYBE_TEXT = (".parquet", ".pq", ".parq"), (".csv", ".tsv"), (".txt", ".tab", ".dat")
FEATHER, JSON_LINES = (".feather", ".arrow", ".ipc"), (".jsonl", ".ndjson")
VALUES_AT_ONCE, BYTES_AT_ONCE = 2**21, 2**26
COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TableFile:
    name: str
    inside: PurePath  # its place in the folder or the archive
    size: int
    raw: Callable[[], Any]  # opens its bytes

    @property
    def suffix(self) -> str:
        """Beneath any compression."""
        packed = self.inside.suffix.lower() in COMPRESSED
        return (self.inside.with_suffix("") if packed else self.inside).suffix.lower()

    def opened(self) -> Any:
        return pa.input_stream(self.raw(), COMPRESSED.get(self.inside.suffix.lower()))


def table_files(path: Path) -> list[TableFile]:
    found: list[TableFile] = []
    for file in files_in(path) if path.is_dir() else [path]:
        inside = file.relative_to(path) if path.is_dir() else PurePath(file.name)
        if file.suffix.lower() == ".zip":
            found += _members(file, inside.parent)
        else:
            found.append(
                TableFile(str(file), inside, file.stat().st_size, partial(pa.OSFile, str(file)))
            )
    # Programs leave such files beside data: .DS_Store, ~$open.xlsx, _SUCCESS.
    leftovers = ".", "~", "_SUCCESS", "_metadata", "_common_metadata"
    return [f for f in found if f.name == str(path) or not f.inside.name.startswith(leftovers)]


def read_tables(path: Path, options: ReadOptions) -> Iterator[Sheet]:
    files, alone = table_files(path), path.is_file() and path.suffix.lower() != ".zip"
    sure = [file for file in files if alone or file.suffix in (*PARQUET, *TEXT)]
    # Beside other tables, these are more often a copy or a summary than more rows.
    for kinds in (*FEATHER, *JSON_LINES), (*WORKBOOKS, STATA):
        sure = sure or [file for file in files if file.suffix in kinds]
    names = {file.name for file in sure}
    names |= {f.name for f in files if f.suffix in MAYBE_TEXT and _holds_logs(f, options)}
    if not names:
        raise InputError(
            f"{path} holds no CSV, TSV, Parquet, Feather, JSON Lines, Excel or Stata file, and is "
            "no Minari set."
        )
    skipped = [str(file.inside) for file in files if file.name not in names]
    warning = f"{len(skipped)} files in {path} are not tables of logs, and were not read: "
    unread = (f"{warning}{listed(skipped, 30)}.",) * bool(skipped)
    for file in (file for file in files if file.name in names):
        for sheet in _pieces(file, options):
            yield replace(_with_partitions(sheet, file), warnings=(*sheet.warnings, *unread))
            unread = ()


def parquet_pieces(source: Any) -> Iterator[Any]:
    """Arrow tables, of which there is at least one."""
    # Without a buffer it reads a whole group of rows at once, however large that is.
    with pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        rows = max(1, VALUES_AT_ONCE // max(1, file.metadata.num_columns))
        yield from map(pa.table, file.iter_batches(rows, use_threads=False))


def _members(archive: Path, parent: PurePath) -> Iterator[TableFile]:
    def opened(member: str) -> Any:
        try:
            with zipfile.ZipFile(archive) as file:
                return pa.BufferReader(file.read(member))
        except (zipfile.BadZipFile, RuntimeError, zlib.error) as error:
            raise InputError(f"{archive} cannot be unpacked ({error}).") from None

    if not zipfile.is_zipfile(archive):
        raise InputError(f"{archive} is damaged or incomplete. Copy it again.")
    with zipfile.ZipFile(archive) as file:
        for each in sorted(file.infolist(), key=lambda each: each.filename):
            if not (each.is_dir() or each.filename.startswith("__MACOSX")):
                name, inside = f"{archive}/{each.filename}", parent / each.filename
                yield TableFile(name, inside, each.file_size, partial(opened, each.filename))


def _holds_logs(file: TableFile, options: ReadOptions) -> bool:
    """Whether a text file starts as a table of these logs does, rather than as a note."""
    with reading(Path(file.name)), file.opened() as stream:
        lines = stream.read(2**16).decode(options.encoding, "replace").splitlines()
    needed = {folded(options.action_key), folded(options.reward_key)}
    cells = (
        {folded(cell.strip('\ufeff" ')) for cell in re.split(r"[,;\t|]", line)} for line in lines
    )
    return any(needed <= each for each in cells)


def _pieces(file: TableFile, options: ReadOptions) -> Iterator[Sheet]:
    if file.suffix in PARQUET:
        with reading(Path(file.name)):
            yield from sheets.sheets_of_tables(parquet_pieces(file.raw()), file.name)
    elif file.suffix in FEATHER:
        with reading(Path(file.name)):
            yield from sheets.sheets_of_tables(_feather_pieces(file), file.name)
    elif file.suffix in JSON_LINES:
        yield from sheets.sheets_of_tables(_json_pieces(file, options.encoding), file.name)
    elif file.suffix == STATA:
        yield read_stata(file.name, file.opened().read(), options)
    elif file.suffix in WORKBOOKS:
        yield read_workbook(file.name, file.opened().read(), options)
    else:
        yield from read_text(file.name, file.opened, options)


def _feather_pieces(file: TableFile) -> Iterator[Any]:
    with pa.ipc.open_file(file.raw()) as reader:
        yield reader.schema.empty_table()
        yield from (pa.table(reader.get_batch(i)) for i in range(reader.num_record_batches))


def _json_pieces(file: TableFile, encoding: str) -> Iterator[Any]:
    """Each piece has types of its own, since a key may be null in all the first lines."""
    first, names = 1, list[str]()
    with io.TextIOWrapper(file.opened(), encoding) as text:
        try:
            while lines := text.readlines(BYTES_AT_ONCE):
                table = _parsed_json("".join(lines).removeprefix("\ufeff").encode())
                for name in (name for name in names if name not in table.column_names):
                    table = table.append_column(name, pa.nulls(len(table)))
                first, names = first + len(lines), table.column_names
                yield table
        except (UnicodeError, LookupError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{file.name} cannot be read as JSON Lines, from line {first:,} on ({error}). Each "
                "line must be one object, and each key must keep to numbers or to text. Write a "
                "gap as null, and not as NaN."
            ) from None
    if first == 1:
        raise InputError(f"{file.name} is empty.")


def _parsed_json(data: bytes) -> Any:
    """Dates stay as they were written, since Arrow's own reading would drop their zones."""
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(data), whole)
    dates = [(each.name, pa.string()) for each in table.schema if pa.types.is_temporal(each.type)]
    if dates:
        as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dates))
        again = pyarrow.json.read_json(pa.BufferReader(data), whole, as_text)
        return again.select(table.column_names)
    return table


def _with_partitions(sheet: Sheet, file: TableFile) -> Sheet:
    # A folder named column=value holds the rows with that value, as Hive, Spark and Arrow write.
    for name, equals, value in (part.partition("=") for part in file.inside.parent.parts):
        if equals and (key := folded(name := unquote(name))) not in sheet.names:
            cell = "" if value == NULL_PARTITION else unquote(value)
            sheet.columns[key] = pa.chunked_array([pa.repeat(cell, len(sheet.rows))])
            sheet.names[key] = name
    return sheet

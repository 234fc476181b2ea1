"""A file, a folder or a zip archive of tables, as one sheet. Whatever is left out is named."""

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


def read_tables(path: Path, options: ReadOptions) -> Sheet:
    files, alone = table_files(path), path.is_file() and path.suffix.lower() != ".zip"
    sure = [file for file in files if alone or file.suffix in (*PARQUET, *TEXT)]
    # Beside other tables, a workbook is more often a copy or a summary than more rows.
    sure = sure or [file for file in files if file.suffix in (*WORKBOOKS, STATA)]
    read = {file.name: _read(file, options) for file in sure}
    skipped = []
    for file in (file for file in files if file.name not in read):
        if file.suffix in MAYBE_TEXT and _holds_logs(file, options):
            read[file.name] = _read(file, options)
        else:
            skipped.append(str(file.inside))
    if not read:
        raise InputError(
            f"{path} holds no CSV, TSV, Parquet, Excel or Stata file, and is no Minari set."
        )
    sheet = sheets.joined_sheets([read[file.name] for file in files if file.name in read])
    warning = f"{len(skipped)} files in {path} are not tables of logs, and were not read: "
    unread = (f"{warning}{listed(skipped, 30)}.",) * bool(skipped)
    return replace(sheet, warnings=(*sheet.warnings, *unread))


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


def _read(file: TableFile, options: ReadOptions) -> Sheet:
    if file.suffix in PARQUET:
        with reading(Path(file.name)), pq.ParquetFile(file.raw()) as parquet:
            sheets.check_width(file.name, len(parquet.schema_arrow.names))
            sheet = sheets.sheet_of_table(parquet.read(), file.name)
    elif file.suffix == STATA:
        sheet = read_stata(file.name, file.opened().read(), options)
    elif file.suffix in WORKBOOKS:
        sheet = read_workbook(file.name, file.opened().read(), options)
    else:
        sheet = sheets.sheet_of_columns(file.name, *read_text(file.name, file.opened, options))
    # A folder named column=value holds the rows with that value, as Hive, Spark and Arrow write.
    for name, equals, value in (part.partition("=") for part in file.inside.parent.parts):
        if equals and (key := folded(name := unquote(name))) not in sheet.names:
            cell = "" if value == NULL_PARTITION else unquote(value)
            sheet.columns[key] = pa.chunked_array([pa.repeat(cell, len(sheet.rows))])
            sheet.names[key] = name
    return sheet

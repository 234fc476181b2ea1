"""`env=logs`: finding out what a path holds, and reading it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from rl.data.file_access import files_in
from rl.data.task import Task
from rl.data.transitions import holds_transitions, read_transitions
from rl.data.urls import is_url
from rl.envs.base import LoggedData, LogSource
from rl.errors import InputError, suggestion
from rl.logs.settings import ReadOptions

if TYPE_CHECKING:
    from rl.logs.formats.sheets import Sheet

HDF5 = (".h5", ".hdf5", ".hdf")
NOT_READ = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R data file"),
    ".json": "a JSON file",
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS file"),
    ".sav": "an SPSS file",
    ".numbers": "a Numbers file",
    ".pkl": "a pickle",
}
MINARI_METADATA = "metadata.json"
COPIES_IN_MEMORY = 4


@dataclass(frozen=True)
class Logs(ReadOptions, LogSource):
    path: str  # a table, a folder of tables, a Minari folder or a DSRL file
    # SQL, for a path that is a database's URL. By now its rows have been fetched, so it is unset.
    query: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query:
            raise ValueError("query needs a database's URL as the source, so leave it out")

    def read(self, like: Task | None = None) -> LoggedData:
        """A table that has the columns of a task that it is `like` is read in that task's terms."""
        (path,) = self.files()
        if not self.is_table():
            self._check_size()
        if folder := self._minari_folder():
            from rl.logs.formats.minari_sets import read_minari

            return read_minari(folder, self)
        if path.suffix.lower() in HDF5:
            from rl.logs.formats.dsrl import read_dsrl

            return read_dsrl(path, self)
        own = [file for file in files_in(path) if file.suffix] if path.is_dir() else [path]
        if len(own) == 1 and holds_transitions(own[0]):
            batch = read_transitions(own[0])
            return LoggedData(replace(batch, task=replace(batch.task, logged=True)), [])
        return self._steps(like)

    def is_table(self) -> bool:
        (path,) = self.files()
        own = [file for file in files_in(path) if file.suffix] if path.is_dir() else [path]
        stored = len(own) == 1 and holds_transitions(own[0])
        return not (self._minari_folder() or path.suffix.lower() in HDF5 or stored)

    @property
    def can_sample(self) -> bool:
        return self.single_rows

    def read_or_sample(self, like: Task | None = None) -> LoggedData:
        from rl.logs.formats.blocks import sample_of
        from rl.logs.formats.large_tables import with_further_rows
        from rl.logs.formats.tables import read_steps

        if not self.is_table():
            return self.read(like)
        first = next(pieces := self.pieces())
        options, pieces = self._options_for(first, like), chain([first], pieces)
        if not options.single_rows:
            return self._steps(like, pieces)
        sheet, draw = sample_of(pieces, options.unit_key)
        sample = read_steps(sheet, options, self.path, like)
        if draw.share == 1:
            return sample
        return with_further_rows(sample, draw, self.pieces, options)

    def pieces(self) -> Iterator["Sheet"]:
        """A table's rows, in pieces that each fit in memory."""
        from rl.logs.formats.table_files import read_tables

        return read_tables(self.files()[0], self)

    def sheet(self) -> "Sheet":
        from rl.logs.formats.sheets import joined_sheets

        return joined_sheets(list(self.pieces()))

    def _steps(self, like: Task | None, pieces: Iterable["Sheet"] | None = None) -> LoggedData:
        from rl.logs.formats.sheets import joined_sheets
        from rl.logs.formats.tables import read_steps

        self._check_size()
        sheet = joined_sheets(list(pieces or self.pieces()))
        return read_steps(sheet, self._options_for(sheet, like), self.path, like)

    def _options_for(self, sheet: "Sheet", like: Task | None) -> ReadOptions:
        from rl.logs.formats.decision_columns import as_for

        return as_for(like, self, set(sheet.names)) if like else self

    def files(self) -> list[Path]:
        """It refuses logs that are too large, so that nobody first spends time on hashing them."""
        path = self._minari_folder() or Path(self.path).expanduser()
        if not path.exists():
            beside = [file.name for file in path.parent.glob("*")]
            raise InputError(f"There is no file or folder {path}.{suggestion(path.name, beside)}")
        if path.is_file() and (kind := NOT_READ.get(path.suffix.lower())):
            raise InputError(
                f"{path} is {kind}, which cannot be read as logs. Save it as CSV or Parquet"
                + (", or as .jsonl with an object on each line." if "JSON" in kind else ".")
            )
        if not self.can_sample:
            self._check_size()
        return [path]

    def _check_size(self) -> None:
        if (size := self.size()) > (limit := psutil.virtual_memory().total / COPIES_IN_MEMORY):
            raise InputError(
                f"{self.path} is {size / 1e9:.1f} GB, and this machine can work with "
                f"{limit / 1e9:.1f} GB. Keep fewer episodes or columns."
            )

    def size(self) -> int:
        from rl.logs.formats.table_files import table_files

        return sum(file.size for file in table_files(Path(self.path).expanduser()))

    def _minari_folder(self) -> Path | None:
        path = Path(self.path).expanduser()
        if path.name == "main_data.hdf5":
            path = path.parent
        for folder in path / "data", path:
            if (folder / MINARI_METADATA).is_file() and not any(folder.glob("*.csv")):
                return folder
        return None


@dataclass(frozen=True)
class FrameLogs(Logs):
    """A table that a program holds, or the rows that a query has fetched."""

    frame: Any = field(repr=False)

    def read(self, like: Task | None = None) -> LoggedData:
        return self._steps(like)

    def is_table(self) -> bool:
        return True

    def pieces(self) -> Iterator["Sheet"]:
        from rl.logs.formats.frames import sheets_of

        return sheets_of(self.frame)

    def size(self) -> int:
        return 0

    def files(self) -> list[Path]:
        return []


def logs_from(source: Any, query: Any, query_name: str, **options: Any) -> Logs:
    """Those at a path, or those that a query selects from the database at a URL."""
    if not is_url(source):
        return Logs(os.fspath(source), query=query, **options)
    from rl.logs.formats.databases import fetched  # SQLAlchemy is slow to import

    rows = fetched(source, query, query_name)
    return FrameLogs(rows.name, rows, **options)

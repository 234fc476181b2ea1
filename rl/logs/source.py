"""`env=logs`: finding out what a path holds, and reading it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from rl.data.file_access import files_in
from rl.data.task import Task
from rl.data.transitions import holds_transitions, read_transitions
from rl.envs.base import LoggedData, LogSource
from rl.errors import InputError, suggestion
from rl.logs.settings import ReadOptions

if TYPE_CHECKING:
    from rl.logs.formats.sheets import Sheet

HDF5 = (".h5", ".hdf5", ".hdf")
NOT_READ = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R data file"),
    **dict.fromkeys((".json", ".jsonl"), "a JSON file"),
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

    def read(self, like: Task | None = None) -> LoggedData:
        """A table that has the columns of a task that it is `like` is read in that task's terms."""
        (path,) = self.files()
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
        stored = path.is_file() and holds_transitions(path)
        return not (self._minari_folder() or path.suffix.lower() in HDF5 or stored)

    def sheet(self) -> "Sheet":
        from rl.logs.formats.table_files import read_tables

        return read_tables(self.files()[0], self)

    def _steps(self, like: Task | None) -> LoggedData:
        from rl.logs.formats.decision_columns import as_for
        from rl.logs.formats.tables import read_steps

        sheet = self.sheet()
        options = as_for(like, self, set(sheet.names)) if like else self
        return read_steps(sheet, options, self.path, like)

    def files(self) -> list[Path]:
        """It refuses logs that are too large, so that nobody first spends time on hashing them."""
        path = self._minari_folder() or Path(self.path).expanduser()
        if not path.exists():
            beside = [file.name for file in path.parent.glob("*")]
            raise InputError(f"There is no file or folder {path}.{suggestion(path.name, beside)}")
        if path.is_file() and (kind := NOT_READ.get(path.suffix.lower())):
            raise InputError(
                f"{path} is {kind}, which cannot be read as logs. Save it as CSV or Parquet."
            )
        if (size := self.size()) > (limit := psutil.virtual_memory().total / COPIES_IN_MEMORY):
            raise InputError(
                f"{self.path} is {size / 1e9:.1f} GB, and this machine can work with "
                f"{limit / 1e9:.1f} GB. Keep fewer episodes or columns."
            )
        return [path]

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
    """A pandas DataFrame that was given to `rl.fit` or `rl.evaluate`."""

    frame: Any = field(repr=False)

    def read(self, like: Task | None = None) -> LoggedData:
        return self._steps(like)

    def sheet(self) -> "Sheet":
        from rl.logs.formats.sheets import sheet_of_frame

        return sheet_of_frame(self.frame, "The DataFrame")

    def files(self) -> list[Path]:
        return []

"""`env=logs`: finding out what a path holds, and reading it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from rl.data.transitions import holds_transitions, read_transitions
from rl.envs.base import LoggedData, LogSource
from rl.envs.spaces import discrete_only
from rl.errors import InputError, suggestion
from rl.logs.settings import ReadOptions

TABLES = (".csv", ".tsv", ".parquet", ".pq", ".csv.gz", ".tsv.gz")
HDF5 = (".h5", ".hdf5", ".hdf")
NOT_READ = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".pkl")
MINARI_METADATA = "metadata.json"
COPIES_IN_MEMORY = 4


@dataclass(frozen=True)
class Logs(ReadOptions, LogSource):
    path: str  # a table, a folder of tables, a Minari folder or a DSRL file

    def read(self) -> LoggedData:
        files = self.files()
        size, memory = sum(file.stat().st_size for file in files), psutil.virtual_memory().total
        if size > memory / COPIES_IN_MEMORY:
            raise InputError(
                f"{self.path} is {size / 1e9:.1f} GB, and this machine can work with "
                f"{memory / COPIES_IN_MEMORY / 1e9:.1f} GB. Keep fewer episodes or columns."
            )
        if folder := self._minari_folder():
            from rl.logs.formats.minari_sets import read_minari

            return read_minari(folder, self)
        if files[0].suffix.lower() in HDF5:
            from rl.logs.formats.dsrl import read_dsrl

            return read_dsrl(files[0], self)
        if len(files) == 1 and holds_transitions(files[0]):
            batch = read_transitions(files[0])
            discrete_only(batch.task.actions, files[0])
            return LoggedData(replace(batch, task=replace(batch.task, logged=True)), [])
        from rl.logs.formats.sheets import read_sheets
        from rl.logs.formats.tables import read_steps

        return read_steps(read_sheets(files, self), self)

    def files(self) -> list[Path]:
        path = Path(self.path).expanduser()
        if folder := self._minari_folder():
            return sorted(file for file in folder.rglob("*") if file.is_file())
        if path.is_dir():
            found = [f for f in sorted(path.glob("[!.~]*")) if f.name.lower().endswith(TABLES)]
            if not found:
                raise InputError(f"{path} holds no CSV, TSV or Parquet file, and is no Minari set.")
            return found
        if not path.is_file():
            beside = [file.name for file in path.parent.glob("*")]
            raise InputError(f"There is no file or folder {path}.{suggestion(path.name, beside)}")
        if path.suffix.lower() in NOT_READ:
            raise InputError(f"{path} cannot be read as logs. Save it as CSV or Parquet.")
        return [path]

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

    def read(self) -> LoggedData:
        from rl.logs.formats.sheets import sheet_of_frame
        from rl.logs.formats.tables import read_steps

        return read_steps(sheet_of_frame(self.frame, "The DataFrame"), self)

    def files(self) -> list[Path]:
        return []

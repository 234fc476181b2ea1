"""What a search must remember besides the cache, which holds its finished trials."""

from dataclasses import dataclass, field
from pathlib import Path

from rl.data.files import read_record, write_record
from rl.planning.locations import SEARCHES


@dataclass(frozen=True)
class Journal:
    name: str
    stopped: dict[str, str] = field(default_factory=dict)  # why, by the hash of a trial's jobs
    jobs: list[str] = field(default_factory=list)  # while it is unfinished, those to keep cached

    def save(self) -> None:
        write_record(_path(self.name), self)


def open_journal(name: str) -> Journal:
    return read_record(_path(name), Journal) if _path(name).exists() else Journal(name)


def _path(name: str) -> Path:
    return SEARCHES / f"{name}.json"

"""What a search must remember besides the cache, which holds its finished trials."""

from dataclasses import dataclass, field
from pathlib import Path

from rl.data.failures import Failure
from rl.data.files import read_record


@dataclass(frozen=True)
class Journal:
    """The trials that must not run again, and the jobs that must stay in the cache."""

    failures: dict[str, Failure] = field(default_factory=dict)  # by the hash of a trial's jobs
    jobs: list[str] = field(default_factory=list)  # empty once the search has finished


def open_journal(path: Path) -> Journal:
    """The journal in this file, or a new one if there is no such file."""
    return read_record(path, Journal) if path.exists() else Journal()

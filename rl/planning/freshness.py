"""Checking that the user's files are still those whose hashes name a job's outputs."""

from pathlib import Path

from rl.errors import Interrupted
from rl.planning.fingerprints import content_hash, stamp
from rl.planning.locations import CACHE

WRITTEN = CACHE / "written.txt"  # what environments write themselves, which is then no input


class Freshness:
    def __init__(self, planned: dict[str, list[str]]) -> None:
        """`planned` has each file's hash and stamp from when the run was planned."""
        self._stamps = {path: stamp(path) for path in map(Path, planned)}
        self._stale = {
            path
            for path, (content, then) in zip(self._stamps, planned.values(), strict=True)
            if self._stamps[path] != then and not (path.is_file() and content_hash(path) == content)
        }
        self._noted: set[Path] = set()

    def note_open(self, path: Path, writes: bool) -> None:
        watched = (each for each in (path, *path.parents) if each in self._stamps)
        if writes and path != WRITTEN.resolve() and (new := set(watched) - self._noted):
            self._noted |= new
            with WRITTEN.open("a", encoding="utf-8") as file:
                file.writelines(f"{each}\n" for each in new)

    def check_code(self) -> None:
        self._refuse({path for path in self._stale if path.suffix == ".py"})

    def check(self) -> None:
        changed = self._stale | {path for path, then in self._stamps.items() if stamp(path) != then}
        if changed and WRITTEN.exists():
            changed -= set(map(Path, WRITTEN.read_text(encoding="utf-8").splitlines()))
        self._refuse(changed)

    def _refuse(self, changed: set[Path]) -> None:
        if changed:
            raise Interrupted(
                f"{max(changed)} changed during the run, so this job stored nothing. "
                "Run the command again."
            )

"""Hashes of the code that a job runs and of the user's files that it reads."""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rl.data.file_access import files_in
from rl.data.libraries import is_library
from rl.errors import InputError
from rl.planning.locations import PACKAGE

# Stages import these to plan a run by hand. They decide which jobs exist, not what a job makes.
_PLUMBING = (PACKAGE / "planning", PACKAGE / "__init__.py", PACKAGE / "stages" / "entry.py")
MAX_FOLDER_BYTES = 50e9
BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class _File(NamedTuple):
    content: str
    stamp: str
    leads_to: set[Path]  # what it imports or, for a folder, holds


class Fingerprints:
    """Reads each file once. It goes by content, since time stamps and locations can mislead."""

    def __init__(self) -> None:
        self._read: dict[Path, _File] = {}
        self._closures: dict[tuple[Path, ...], str] = {}

    def of(self, files: Iterable[Path]) -> str:
        """One hash of these files and folders and of all that they import, libraries aside."""
        roots = tuple(files)
        if roots not in self._closures:
            hashes = {(path.name, self._file(path).content) for path in self._reached(roots)}
            self._closures[roots] = digest(sorted(hashes))
        return self._closures[roots]

    def of_users(self, files: Iterable[Path]) -> dict[str, list[str]]:
        """The hash and the `stamp` of each that is the user's, for a job to check."""
        theirs = (path for path in files if not path.resolve().is_relative_to(PACKAGE))
        # A folder that holds the run itself changes all the time.
        watched = self._reached(p for p in theirs if not Path.cwd().is_relative_to(p.resolve()))
        return {
            str(path): [self._file(path).content, self._file(path).stamp]
            for path in sorted(watched)
            if not _is_in_package(path)
        }

    def _reached(self, roots: Iterable[Path]) -> set[Path]:
        reached, new = set[Path](), {path.resolve() for path in roots}
        while new:
            reached |= new
            new = set().union(*(self._file(path).leads_to for path in new)) - reached
        return reached

    def _file(self, path: Path) -> _File:
        if path not in self._read:
            before = stamp(path)
            is_ours = path.suffix == ".py" and _is_in_package(path)
            self._read[path] = _our_module(path, before) if is_ours else self._other(path, before)
        return self._read[path]

    def _other(self, path: Path, before: str) -> _File:
        if path.is_dir():
            files = files_in(path)
            inside = {file.resolve() for file in files}
            _check_size(path, inside)
            names = [(str(f.relative_to(path)), self._file(f.resolve()).content) for f in files]
            return _File(digest(names), before, inside)
        is_users_code = path.suffix == ".py" and not is_library(path)
        imported = set(_imported_files(path)) if is_users_code else set()
        return _File(content_hash(path), before, imported)


@lru_cache(4096)
def _our_module(path: Path, its_stamp: str) -> _File:
    """Every plan reaches hundreds of these, so a process reads one again only after an edit."""
    return _File(content_hash(path), its_stamp, set(_imported_files(path)))


@lru_cache(4096)
def _is_in_package(path: Path) -> bool:
    return path.is_relative_to(PACKAGE)


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> str:
    """It differs after any edit, even one that was undone. A folder's is the names in it."""
    if path.is_dir():
        return digest([str(file.relative_to(path)) for file in files_in(path)])
    about = path.stat() if path.exists() else None
    return f"{about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}" if about else ""


def _check_size(folder: Path, files: set[Path]) -> None:
    if (size := sum(file.stat().st_size for file in files)) > MAX_FOLDER_BYTES:
        raise InputError(
            f"{folder} holds {size / 1e9:.0f} GB, which every run would have to read to notice a "
            f"change. The limit is {MAX_FOLDER_BYTES / 1e9:.0f} GB. Name a smaller folder."
        )


def _imported_files(path: Path) -> Iterator[Path]:
    """The files behind every import statement, including those inside functions."""
    if path.is_relative_to(PACKAGE):
        folders = []
    else:
        top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        folders = [path.parent, top, Path.cwd()]
    for names, level in _imports(path.read_bytes()):
        for name in names:
            parts = name.strip(".").split(".")
            if parts[0] == PACKAGE.name and not level:
                yield from _own_files(name)
                continue
            for folder in path.parents[level - 1 : level] if level else folders:
                yield from _files_along(folder, parts)


@lru_cache(4096)
def _imports(source: bytes) -> list[tuple[list[str], int]]:
    """Each import statement's dotted names, and its number of leading dots."""
    try:
        waiting: list[Any] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return []
    found = []
    # Expressions hold no imports, and skipping them is several times quicker than ast.walk.
    for node in waiting:
        if isinstance(node, ast.Import):
            found.append(([alias.name for alias in node.names], 0))
        elif isinstance(node, ast.ImportFrom):
            found.append(
                ([f"{node.module or ''}.{alias.name}" for alias in node.names], node.level)
            )
        else:
            waiting += (child for block in BLOCKS for child in getattr(node, block, ()))
    return found


@cache
def _own_files(name: str) -> list[Path]:
    return [
        path for path in _files_along(PACKAGE.parent, name.split(".")) if not _is_plumbing(path)
    ]


def _is_plumbing(path: Path) -> bool:
    return any(map(path.is_relative_to, _PLUMBING))


def _files_along(folder: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        for candidate in folder / f"{part}.py", folder / part / "__init__.py":
            if candidate.is_file():
                yield candidate.resolve()
        folder /= part

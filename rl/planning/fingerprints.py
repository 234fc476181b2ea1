"""Hashes of the code that a job runs and of the user's files that it reads."""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from rl.envs.user_code import is_library
from rl.planning.locations import PACKAGE

# Stages import these to plan a run by hand. They decide which jobs exist, not what a job makes.
_PLUMBING = (PACKAGE / "planning", PACKAGE / "__init__.py", PACKAGE / "stages" / "entry.py")
BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Fingerprints:
    """Reads each file once. It goes by content, since time stamps and locations can mislead."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[str, set[Path]]] = {}
        self._closures: dict[tuple[Path, ...], str] = {}

    def of(self, files: Iterable[Path]) -> str:
        """One hash of these files and of all that they import, third-party libraries aside."""
        roots = tuple(files)
        if roots not in self._closures:
            reached, new = set[Path](), {path.resolve() for path in roots}
            while new:
                reached |= new
                new = set().union(*(self._file(path)[1] for path in new)) - reached
            hashes = sorted({(path.name, self._file(path)[0]) for path in reached})
            self._closures[roots] = digest(hashes)
        return self._closures[roots]

    def _file(self, path: Path) -> tuple[str, set[Path]]:
        if path not in self._read:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            followed = path.suffix == ".py" and (
                path.is_relative_to(PACKAGE) or not is_library(path)
            )
            self._read[path] = content, set(_imported_files(path) if followed else ())
        return self._read[path]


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

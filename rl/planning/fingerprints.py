"""Hashes of the code that a job runs and of the user's files that it reads."""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rl.envs.user_code import is_library
from rl.planning.locations import PACKAGE

# Stages import these to plan a run by hand. They decide which jobs exist, not what a job makes.
_PLUMBING = (PACKAGE / "planning", PACKAGE / "__init__.py", PACKAGE / "stages" / "entry.py")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Fingerprints:
    """Reads each file once. It goes by content, since time stamps and locations can mislead."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[str, list[Path]]] = {}
        self._closures: dict[tuple[Path, ...], str] = {}

    def of(self, files: Iterable[Path]) -> str:
        """One hash of these files and of all that they import, third-party libraries aside."""
        roots = tuple(files)
        if roots not in self._closures:
            reached = [path.resolve() for path in roots]
            for path in reached:
                reached += [found for found in self._file(path)[1] if found not in reached]
            hashes = sorted({(path.name, self._file(path)[0]) for path in reached})
            self._closures[roots] = digest(hashes)
        return self._closures[roots]

    def _file(self, path: Path) -> tuple[str, list[Path]]:
        if path not in self._read:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            followed = path.suffix == ".py" and (
                path.is_relative_to(PACKAGE) or not is_library(path)
            )
            imported = dict.fromkeys(_imported_files(path) if followed else ())
            kept = [found for found in imported if not any(map(found.is_relative_to, _PLUMBING))]
            self._read[path] = content, kept
        return self._read[path]


def _imported_files(path: Path) -> Iterator[Path]:
    """The files behind every import statement, including those inside functions."""
    if path.is_relative_to(PACKAGE):
        folders = []
    else:
        top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        folders = [path.parent, top, Path.cwd()]
    try:
        statements = ast.walk(ast.parse(path.read_bytes()))
    except SyntaxError:
        return
    for node in statements:
        if isinstance(node, ast.Import):
            names, level = [alias.name for alias in node.names], 0
        elif isinstance(node, ast.ImportFrom):
            names, level = [f"{node.module or ''}.{alias.name}" for alias in node.names], node.level
        else:
            continue
        for name in names:
            parts = name.strip(".").split(".")
            absolute = [PACKAGE.parent] if parts[0] == PACKAGE.name else folders
            for folder in path.parents[level - 1 : level] if level else absolute:
                yield from _files_along(folder, parts)


def _files_along(folder: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        for candidate in folder / f"{part}.py", folder / part / "__init__.py":
            if candidate.is_file():
                yield candidate.resolve()
        folder /= part

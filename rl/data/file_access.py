"""Which files lie in a folder, and which this process opens."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rl.errors import InputError

MAX_FILES = 100_000
# A folder that holds one of these is a Python environment or a run's results, and not an input.
NOT_INPUTS = ("pyvenv.cfg", "conda-meta", "cache/run.lock", "frontier.csv")

Listener = Callable[[Path, bool], None]  # is told a file, and whether it is opened to write
_listeners: list[Listener] = []


def files_in(folder: Path) -> list[Path]:
    """All of them, in subfolders too, but for hidden folders and those that programs fill."""
    found: list[Path] = []
    seen = {folder.resolve()}
    for parent, folders, files in os.walk(folder, followlinks=True):
        inside = {Path(parent, name).resolve(): name for name in folders}
        folders[:] = [
            name
            for path, name in inside.items()
            if not name.startswith((".", "__pycache__", "__MACOSX"))
            and path not in (*seen, Path("results").resolve())
            and not any((path / mark).exists() for mark in NOT_INPUTS)
        ]
        seen |= inside.keys()
        found += (path for name in files if (path := Path(parent, name)).is_file())
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files. Name a smaller folder.")
    return sorted(found)


@contextmanager
def watching_opens(listener: Listener) -> Iterator[None]:
    """It hears of what Python opens, and not of what a native library does."""
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache
def _install() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _listeners and not isinstance(arguments[0], int):
            path = Path(os.path.realpath(os.fsdecode(arguments[0])))
            for listener in _listeners:
                listener(path, bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))

    sys.addaudithook(hook)

"""Telling installed libraries from the user's code, wherever they are installed."""

import csv
import os
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

STANDARD_FOLDERS = tuple(Path(sysconfig.get_path(key)).resolve() for key in ("stdlib", "purelib"))
INSTALL_FOLDER_NAMES = {"site-packages", "dist-packages"}


def is_library(path: Path) -> bool:
    """Whether an installer put this file where it is.

    That may be outside this Python's folders, as with a cluster's modules or `pip --target`. An
    editable install leaves its source where the user wrote it, so that is no library.
    """
    path = Path(os.path.realpath(path))
    if any(map(path.is_relative_to, STANDARD_FOLDERS)):
        return True
    if INSTALL_FOLDER_NAMES.intersection(path.parts):
        return True
    if any(map(_is_an_egg, path.parents)):
        return True
    return any(_is_installed(path.relative_to(folder), folder) for folder in path.parents)


def _is_an_egg(folder: Path) -> bool:
    return folder.suffix == ".egg" and (folder.is_file() or (folder / "EGG-INFO").is_dir())


def _is_installed(relative: Path, folder: Path) -> bool:
    installed = _installed_in(folder)
    return relative.as_posix() in installed or relative.parts[0] in installed


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The files that installers have recorded in this folder, or else their packages' names."""
    installed = set[str]()
    for metadata in folder.glob("*.dist-info"):
        try:
            record = (metadata / "RECORD").read_text(encoding="utf-8", errors="replace")
        except OSError:  # some package managers leave it out
            name = metadata.name.partition("-")[0].lower()
            installed.update([name, f"{name}.py"])
        else:
            installed.update(row[0] for row in csv.reader(record.splitlines()) if row)
    # An editable install also has an .egg-info, but without this list.
    for record_file in folder.glob("*.egg-info/installed-files.txt"):
        with suppress(OSError):
            lines = record_file.read_text(encoding="utf-8", errors="replace").splitlines()
            installed.update(line.removeprefix("../") for line in lines if line.startswith("../"))
    return frozenset(installed)

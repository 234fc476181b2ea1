"""The path or the URL that a user gives for a store."""

import os
import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rl.data.urls import EXAMPLE, parsed_url, passwords_of, shown_url
from rl.errors import InputError, require_extra


class Absent(InputError):
    """There is no such file."""


def checked_place(place: Any, create: bool) -> Path | sa.URL:
    """An SQLite file, or a PostgreSQL server's URL."""
    if not isinstance(place, str | os.PathLike | sa.URL):
        raise InputError(f"A ledger's store is a path or a URL, not a {type(place).__name__}.")
    if isinstance(place, os.PathLike):
        return _checked_file(os.fspath(place), create)
    if isinstance(place, str) and not re.match(r"\s*[\w+]{2,}:/", place):
        return _checked_file(place, create)
    url = parsed_url(place)
    if url.get_backend_name() in ("postgres", "postgresql"):
        require_extra("postgresql", "psycopg", "A ledger in PostgreSQL")
        return url.set(drivername="postgresql+psycopg")
    return _checked_file(url.database if url.get_backend_name() == "sqlite" else None, create)


def shown_place(place: Path | sa.URL) -> str:
    """Without any password."""
    return str(place) if isinstance(place, Path) else shown_url(place)


def passwords_in(place: Path | sa.URL) -> list[str]:
    return [] if isinstance(place, Path) else passwords_of(place)


def _checked_file(name: str | None, create: bool) -> Path:
    if not name or name == ":memory:":
        raise InputError("A ledger is kept in a file or in PostgreSQL. Give a path, or such a URL.")
    if "password=" in name:
        raise InputError(f"Give a PostgreSQL database as {EXAMPLE}.")
    path = Path(name).expanduser().resolve()  # so that every link to it takes the same lock
    if path.is_file() or (create and path.parent.is_dir() and not path.exists()):
        return path
    raise Absent(
        f"There is no ledger at {path}" + (", and none can be made there." if create else ".")
    )

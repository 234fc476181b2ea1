"""The path or the URL that a user gives for a store."""

import os
import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rl.errors import InputError, require_extra

EXAMPLE = "postgresql://user:password@host/database"
SEVERAL_HOSTS = re.compile(r"(\w[\w+]*://(?:[^/@]*@)?)([^/@?]*,[^/@?]*)([/?].*)?")
HOST_AND_PORT = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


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
    url = _parsed(place)
    if url.get_backend_name() in ("postgres", "postgresql"):
        require_extra("postgresql", "psycopg", "A ledger in PostgreSQL")
        return url.set(drivername="postgresql+psycopg")
    return _checked_file(url.database if url.get_backend_name() == "sqlite" else None, create)


def shown_place(place: Path | sa.URL) -> str:
    """Without any password."""
    if isinstance(place, Path):
        return str(place)
    host = place.host or ",".join(place.normalized_query.get("host", ()))
    port = f":{place.port}" if place.port else ""
    return f"postgresql://{host}{port}/{place.database or ''}"


def passwords_in(place: Path | sa.URL) -> list[str]:
    if isinstance(place, Path):
        return []
    return [each for each in (place.password, *place.normalized_query.get("password", ())) if each]


def _parsed(given: str | sa.URL) -> sa.URL:
    unreadable = InputError(
        f"The URL cannot be read. Write it as {EXAMPLE}, with any @ in the password as %40."
    )
    several = SEVERAL_HOSTS.fullmatch(given.strip()) if isinstance(given, str) else None
    try:
        url = sa.make_url(several[1] + (several[3] or "") if several else given)
    except (sa.exc.ArgumentError, ValueError):
        raise unreadable from None
    if url.get_backend_name() != "sqlite" and "@" in f"{url.host}{url.database}":
        raise unreadable
    if not several:
        return url
    # PostgreSQL lists hosts before the path, and SQLAlchemy takes them only after it.
    matches = filter(None, map(HOST_AND_PORT.fullmatch, several[2].split(",")))
    hosts, ports = zip(*(match.groups("5432") for match in matches), strict=True)
    return url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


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

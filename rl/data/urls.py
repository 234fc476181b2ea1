"""A database's URL, which no message may show with its password."""

import re
from typing import TYPE_CHECKING

from rl.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import URL

EXAMPLE = "postgresql://user:password@host/database"
SEVERAL_HOSTS = re.compile(r"(\w[\w+]*://(?:[^/@]*@)?)([^/@?]*,[^/@?]*)([/?].*)?")
HOST_AND_PORT = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def is_url(source: object) -> bool:
    """Whether it is a text that starts as a URL does, or SQLAlchemy's own kind of URL."""
    if isinstance(source, str):
        return bool(re.match(r"\s*(jdbc:)?[\w+]{2,}://", source))
    return hasattr(source, "render_as_string")


def parsed_url(given: "str | URL") -> "URL":
    """Any name for PostgreSQL gets the driver that the extra installs, unless it names its own."""
    import sqlalchemy as sa  # it is slow to import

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
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if not several:
        return url
    # PostgreSQL lists hosts before the path, and SQLAlchemy takes them only after it.
    matches = filter(None, map(HOST_AND_PORT.fullmatch, several[2].split(",")))
    hosts, ports = zip(*(match.groups("5432") for match in matches), strict=True)
    return url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def shown_url(url: "URL") -> str:
    """Without its user, its password and its options."""
    host = url.host or ",".join(url.normalized_query.get("host", ()))
    port = f":{url.port}" if url.port else ""
    return f"{url.get_backend_name()}://{host}{port}/{url.database or ''}"


def passwords_of(url: "URL") -> list[str]:
    options = (each for key in ("password", "pwd") for each in url.normalized_query.get(key, ()))
    return [each for each in (url.password, *options) if each]

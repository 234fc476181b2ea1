"""The rows that a query selects from a database, as Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from rl.data.urls import parsed_url, passwords_of, shown_url
from rl.errors import InputError, require_extra
from rl.logs.formats.frames import Spooled
from rl.logs.formats.sheets import cells_of

VALUES_AT_ONCE = 2**20
CONNECT_SECONDS = 10


def fetched(url: Any, query: Any, setting: str = "env.query") -> Spooled:
    """The query runs in a transaction that is never committed."""
    url = parsed_url(url)
    if url.get_backend_name() in ("http", "https", "s3", "gs", "ftp", "file"):
        raise InputError(
            f"A URL must be a database's, and this one starts with {url.drivername}. Download the "
            "file, and give its path."
        )
    if not (isinstance(query, str) and query.strip()):
        raise InputError(
            f"Set {setting} to the SQL that selects the rows from {shown_url(url)}, such as "
            "select * from offers order by id."
        )
    spooled = Spooled("The query's result")
    try:
        for number, table in enumerate(_tables(url, query)):
            pq.write_table(table, spooled.folder / f"part-{number:06}.parquet")
    except ImportError as error:
        raise InputError(f"{shown_url(url)} needs a driver ({error}). Install it.") from None
    except sa.exc.SQLAlchemyError as error:
        reason = " ".join(str(getattr(error, "orig", None) or error).split())
        for password in passwords_of(url):
            reason = reason.replace(password, "***")
        raise InputError(
            f"Cannot read from {shown_url(url)} ({reason}). Check the URL and {setting}."
        ) from None
    if not any(spooled.folder.iterdir()):
        raise InputError(f"The query selects no rows from {shown_url(url)}. Check {setting}.")
    return spooled


def _tables(url: sa.URL, query: str) -> Iterator[Any]:
    options = {}
    if url.drivername == "postgresql+psycopg":
        require_extra("postgresql", "psycopg", "Reading from PostgreSQL")
        url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
        options = {"postgresql_readonly": True}
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "").expanduser().resolve()
        if not path.is_file():
            raise InputError(f"There is no database at {path}.")
        url = url.set(database=path.as_uri(), query={"mode": "ro", "uri": "true"})
    engine = sa.create_engine(url, poolclass=sa.NullPool, execution_options=options)
    with engine.connect() as connection:
        streaming = {"stream_results": True, "no_parameters": True}
        result = connection.exec_driver_sql(query.strip().rstrip(";"), execution_options=streaming)
        names = list(result.keys())
        for rows in result.partitions(max(1, VALUES_AT_ONCE // len(names))):
            columns = (pd.Series(each, dtype=object) for each in zip(*rows, strict=True))
            yield pa.table(list(map(cells_of, columns)), names=names)

"""A PostgreSQL server, which may be behind a pooler.

A pooler may give each transaction another connection, so nothing outlasts one: no setting, no
lock and no prepared statement.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import psycopg as dialects

from rl.deploy.ledger.stores.database import WAIT_SECONDS

CONNECT_SECONDS = 5
CREATION_LOCK = 0x62726C  # the advisory lock while tables or a ledger are made
BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
BEGIN_WRITING = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit=on; "
    f"SET LOCAL lock_timeout='{WAIT_SECONDS}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout='{WAIT_SECONDS}s'"
)


class PostgresqlServer:
    dialect: sa.Dialect = dialects.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    errors: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, psycopg.Error)

    def __init__(self, url: sa.URL) -> None:
        defaults = {
            "connect_timeout": CONNECT_SECONDS,
            "tcp_user_timeout": 1000 * WAIT_SECONDS,
            "target_session_attrs": "read-write" if _has_several_hosts(url) else "any",
        }
        options = {name: value for name, value in defaults.items() if name not in url.query}
        self._engine = sa.create_engine(
            url,
            connect_args=options | {"prepare_threshold": None, "client_encoding": "utf8"},
            isolation_level="AUTOCOMMIT",  # so that one message begins and sets a transaction
            pool_pre_ping=True,
            pool_timeout=WAIT_SECONDS,
            use_native_hstore=False,
            hide_parameters=True,
        )

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[Any]:
        # The pool rolls back whatever a connection has not committed when it returns.
        with closing(self._engine.raw_connection()) as connection:
            try:
                cursor = connection.cursor()
                cursor.execute(BEGIN_WRITING if writes else BEGIN_READING)
                yield cursor
                connection.commit()
            except psycopg.Error:
                connection.invalidate()
                raise

    def table_names(self, cursor: Any) -> set[str]:
        cursor.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
        )
        return {name for (name,) in cursor.fetchall()}

    def lock_creation(self, cursor: Any) -> None:
        cursor.execute(f"SELECT pg_advisory_xact_lock({CREATION_LOCK})")

    def close(self) -> None:
        self._engine.dispose()


def _has_several_hosts(url: sa.URL) -> bool:
    return "," in ",".join(url.normalized_query.get("host", ()))


def postgresql_server(url: sa.URL) -> PostgresqlServer:
    return _shared_server(url, os.getpid())


@cache
def _shared_server(url: sa.URL, process: int) -> PostgresqlServer:
    """After a fork, the parent's stays in this cache, unused, so that nothing closes it."""
    return PostgresqlServer(url)

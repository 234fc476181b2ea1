"""One ledger's part of a database. Each change is one transaction under one lock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rl.deploy.ledger.stores.database import Database
from rl.deploy.ledger.stores.places import checked_place, passwords_in, shown_place
from rl.deploy.ledger.stores.schema import LEDGERS, TABLES, creations_for, statements_for
from rl.deploy.ledger.stores.sqlite import sqlite_file
from rl.errors import InputError


class Unavailable(InputError):
    """The database is down, full or locked. The same call may be tried again."""


class Transaction:
    """It runs the statements of `schema.py`, which values reach only as parameters."""

    def __init__(self, database: Database, cursor: Any, ledger: str, place: str) -> None:
        self.cursor = cursor
        self.place = place  # as messages show it
        self._database = database
        self._statements = statements_for(database.dialect)
        self._ledger = {"of_ledger": ledger}

    def rows(self, statement: str, **values: Any) -> list[Any]:
        sql, row = self._statements[statement]
        self.cursor.execute(sql, values | self._ledger)
        return list(map(row._make, self.cursor.fetchall())) if row else []

    def has_ledgers(self) -> bool:
        return LEDGERS.name in self._database.table_names(self.cursor)

    def lock_creation(self) -> None:
        """Keep others from making tables or a ledger until this transaction ends."""
        self._database.lock_creation(self.cursor)

    def make_tables(self) -> None:
        self.lock_creation()
        if TABLES.tables.keys() - self._database.table_names(self.cursor):
            for creation in creations_for(self._database.dialect):
                self.cursor.execute(creation)


class Store:
    """It may be shared by threads, forked and pickled."""

    def __init__(self, place: Any, name: str, create: bool) -> None:
        self.name = name
        self._place = checked_place(place, create)
        self.shown = shown_place(self._place)
        self._connected: tuple[int, Database] | None = None  # with the process that it serves
        if create and isinstance(self._place, Path):
            with self._explained():
                sqlite_file(self._place).create()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connected": None}

    def close(self) -> None:
        self._database().close()

    def reconnect(self) -> None:
        """A file is given this version's journal and permissions as it is connected to."""
        self.close()
        with suppress(Unavailable), self.transaction(writes=False):
            pass

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[Transaction]:
        """It sees one state of the store, and is committed when the block ends without error."""
        database = self._database()
        with self._explained(), database.transaction(writes) as cursor:
            yield Transaction(database, cursor, self.name, self.shown)

    def _database(self) -> Database:
        if self._connected and self._connected[0] == os.getpid():
            return self._connected[1]
        database: Database
        if isinstance(self._place, Path):
            database = sqlite_file(self._place)
        else:
            from rl.deploy.ledger.stores.postgresql import postgresql_server  # it needs the extra

            database = postgresql_server(self._place)
        self._connected = (os.getpid(), database)
        return database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        errors = self._database().errors
        try:
            yield
        except errors as error:
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            for password in passwords_in(self._place):
                reason = reason.replace(password, "***")
            raise Unavailable(
                f"The ledger in {self.shown} cannot be used: {reason}. Nothing of this call was "
                "acknowledged. Once that is mended, it is safe to make it again."
            ) from None

"""What a store needs of a database."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import sqlalchemy as sa

WAIT_SECONDS = 30  # for a lock or a connection


class Database(Protocol):
    """Each process has one for each file or URL, which all its ledgers and threads share."""

    dialect: sa.Dialect
    errors: tuple[type[Exception], ...]  # that mean it is down, full or locked

    def transaction(self, writes: bool) -> AbstractContextManager[Any]:
        """A cursor. Its work is committed when the block ends, and rolled back if that raises."""

    def table_names(self, cursor: Any) -> set[str]: ...

    def lock_creation(self, cursor: Any) -> None:
        """Until there is a row to lock, this keeps two processes from both making it."""

    def close(self) -> None:
        """Let go of idle connections. The next transaction opens another."""

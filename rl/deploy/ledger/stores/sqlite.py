"""An SQLite file that stays whole through forks, copies, restores and kills.

SQLite's own locks belong to a process, which loses them whenever anything in it closes the file,
as a backup does. So each transaction also holds a lock on a second file, and none is under way at
a fork. The journal is a rollback journal. A write-ahead log is faster, but it needs those locks
between transactions too, and it keeps the newest records out of a copy of the file.
"""

import os
import sqlite3
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from rl.deploy.ledger.stores.database import WAIT_SECONDS
from rl.deploy.ledger.stores.hot_journal import set_aside_foreign_journal
from rl.deploy.ledger.stores.schema import LOOKS, PREFIX

SYNCHRONOUS = "FULL"  # a commit is on the disk before it returns
OWNER_ONLY = 0o600
POLL_SECONDS = 0.002
JOURNAL_BYTES = 2**20  # that are kept between transactions


class SqliteFile:
    dialect: sa.Dialect = sqlite.dialect(paramstyle="named")
    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mutex = threading.RLock()
        self._lock_path = Path(f"{path}.lock")
        self._connection: sqlite3.Connection | None = None
        self._identity = (0, 0)
        self._has_write_ahead_log = False

    def __del__(self) -> None:
        self.disconnect()

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[sqlite3.Cursor]:
        deadline = time.monotonic() + WAIT_SECONDS
        # Locks are taken only by `with`, so that a signal that raises never leaves one held.
        with self.mutex, self._locked_file(deadline):
            connection = self._checked_connection()
            try:
                with connection, closing(connection.cursor()) as cursor:
                    yield cursor.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            except sqlite3.Error:
                self.disconnect()
                raise
            finally:
                if self._has_write_ahead_log:  # which is safe only while nothing stays open
                    self.disconnect()

    def table_names(self, cursor: Any) -> set[str]:
        found = cursor.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name for (name,) in found}

    def lock_creation(self, cursor: Any) -> None:
        """A transaction that writes has the whole file already."""

    def close(self) -> None:
        with self.mutex:
            self.disconnect()

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _locked_file(self, deadline: float) -> Iterator[None]:
        """The filelock package would double the time of a transaction."""
        # Windows never drops SQLite's own locks, and nothing writes to a read-only copy.
        if sys.platform == "win32" or not os.access(self.path.parent, os.W_OK):
            yield
            return
        import fcntl

        mode = stat.S_IMODE(self.path.stat().st_mode)
        opener = partial(_open_or_create, mode=mode)
        with open(self._lock_path, "rb", buffering=0, opener=opener) as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("database is locked")
                time.sleep(POLL_SECONDS)
            set_aside_foreign_journal(self.path)
            yield

    def _checked_connection(self) -> sqlite3.Connection:
        file = self.path.stat()
        if (file.st_dev, file.st_ino) != self._identity:  # a backup may have taken its place
            self.disconnect()
            self._identity = (file.st_dev, file.st_ino)
        return self._connection or self._connect()

    def _connect(self) -> sqlite3.Connection:
        self._connection = connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            timeout=WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            self._prepare(connection)
        except sqlite3.Error as error:
            self.disconnect()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                self._lock_path.unlink(missing_ok=True)
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        connection.execute(f"PRAGMA synchronous={SYNCHRONOUS}")
        (mode,) = connection.execute("PRAGMA journal_mode").fetchone()
        is_ours_alone = self._is_ours_alone(connection)
        if is_ours_alone and self.path.stat().st_mode & stat.S_IROTH:  # as a restored copy may be
            self._make_private()
        if is_ours_alone and mode == "wal":
            # Version 1 made its files so. One that is open elsewhere is left until next time.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA busy_timeout=0")
                (mode,) = connection.execute("PRAGMA journal_mode=DELETE").fetchone()
            connection.execute(f"PRAGMA busy_timeout={1000 * WAIT_SECONDS}")
        self._has_write_ahead_log = mode == "wal"
        if not self._has_write_ahead_log:
            connection.execute("PRAGMA journal_mode=PERSIST")
            connection.execute(f"PRAGMA journal_size_limit={JOURNAL_BYTES}")

    def _is_ours_alone(self, connection: sqlite3.Connection) -> bool:
        """Whether it holds ledgers of this version, and no tables of the user's."""
        names = self.table_names(connection)
        return LOOKS.name in names and all(name.startswith(PREFIX) for name in names)

    def _make_private(self) -> None:
        """A group that may write was given the file on purpose, and keeps it."""
        is_shared = self.path.stat().st_mode & stat.S_IWGRP
        with suppress(PermissionError):
            self.path.chmod(0o660 if is_shared else OWNER_ONLY)

    def create(self) -> None:
        """Make the file, or take an empty one, so that only its owner can read it."""
        with self.mutex:
            with suppress(FileExistsError):
                self.path.touch(OWNER_ONLY, exist_ok=False)
            if not self.path.stat().st_size:
                self._make_private()


def _open_or_create(path: str, flags: int, mode: int) -> int:
    return os.open(path, flags | os.O_CREAT, mode)


_files: WeakValueDictionary[Path, SqliteFile] = WeakValueDictionary()
_files_lock = threading.Lock()
_paused: list[SqliteFile] = []


def sqlite_file(path: Path) -> SqliteFile:
    with _files_lock:
        return _files.setdefault(path, SqliteFile(path))


def _pause() -> None:
    """A connection must never cross a fork."""
    _files_lock.acquire()
    _paused.extend(_files.values())
    for file in _paused:
        file.mutex.acquire()
        file.disconnect()


def _resume() -> None:
    while _paused:
        _paused.pop().mutex.release()
    _files_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)

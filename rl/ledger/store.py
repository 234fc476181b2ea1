"""A ledger's tables in SQLite or PostgreSQL. Each change is one transaction under one lock."""

import os
import re
import sqlite3
import time
from collections import namedtuple
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rl.errors import InputError, require_extra

VERSION = 1  # of the tables, and of the JSON in them
WAIT_SECONDS, CONNECT_SECONDS = 30, 5
CREATION_LOCK = 0x62726C  # PostgreSQL's advisory lock while the tables are made


class Unavailable(InputError):
    """The database is down, full or locked. The same call may be tried again."""


class Absent(InputError):
    """There is no such file."""


def _columns(keys: str, texts: str, *others: sa.Column[Any]) -> list[sa.Column[Any]]:
    first = [sa.Column(name, sa.Text, primary_key=True) for name in keys.split()]
    return [*first, *others, *(sa.Column(name, sa.Text) for name in texts.split())]


TABLES = sa.MetaData()
LEDGERS = sa.Table(
    "brl_ledgers", TABLES, *_columns("ledger", "terms accounts", sa.Column("version", sa.Integer))
)
POLICIES = sa.Table("brl_policies", TABLES, *_columns("ledger policy", "pacer"))
EPISODES = sa.Table(
    "brl_episodes",
    TABLES,
    *_columns(
        "ledger id",
        "episode actor cost reward",
        sa.Column("number", sa.BigInteger),
        sa.Column("started", sa.Double),
    ),
    sqlite_with_rowid=False,
)
STEPS = sa.Table(
    "brl_steps",
    TABLES,
    *_columns(
        "ledger id",
        "observation action",
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("propensity", sa.Double),
        sa.Column("price", sa.Double),
    ),
)


def _statements() -> dict[str, Any]:
    def where(table: sa.Table, *keys: str) -> list[Any]:
        return [table.c[key] == sa.bindparam(f"of_{key}") for key in ("ledger", *keys)]

    def given(*names: str) -> dict[str, Any]:
        return {name: sa.bindparam(name) for name in names}

    def insert(table: sa.Table, *names: str) -> Any:
        return table.insert().inline().values(ledger=sa.bindparam("of_ledger"), **given(*names))

    episode, step, one = EPISODES.c, STEPS.c, where(EPISODES, "id")
    accounts = sa.select(LEDGERS.c.accounts).where(*where(LEDGERS))
    decisions = sa.select(step.id, step.observation, step.action, step.propensity, step.price)
    return {
        "names": sa.select(LEDGERS.c.ledger),
        "terms": sa.select(LEDGERS.c.version, LEDGERS.c.terms).where(*where(LEDGERS)),
        "create": insert(LEDGERS, "version", "terms", "accounts"),
        "accounts": accounts,
        "locked accounts": accounts.with_for_update(),
        "set accounts": LEDGERS.update().where(*where(LEDGERS)).values(given("accounts")),
        "pacer": sa.select(POLICIES.c.pacer).where(*where(POLICIES, "policy")),
        "add pacer": insert(POLICIES, "policy", "pacer"),
        "episode": sa.select(episode.episode, episode.actor, episode.cost, episode.reward).where(
            *one
        ),
        "add episode": insert(EPISODES, "id", "number", "started", "episode"),
        "set actor": EPISODES.update().where(*one).values(given("episode", "actor")),
        "set outcome": EPISODES.update().where(*one).values(given("episode", "cost", "reward")),
        "episodes": sa.select(
            episode.id, episode.started, episode.episode, episode.cost, episode.reward
        )
        .where(*where(EPISODES))
        .order_by(episode.number),
        "add step": insert(STEPS, "id", "step", "observation", "action", "propensity", "price"),
        "steps of": decisions.where(*where(STEPS, "id")),
        "steps": decisions.where(*where(STEPS)).order_by(step.id, step.step),
    }


class Transaction:
    """SQLAlchemy writes each statement once, and the driver runs it, which halves the time."""

    def __init__(self, store: "Store", cursor: Any) -> None:
        self._store, self.cursor = store, cursor

    def rows(self, statement: str, **values: Any) -> list[Any]:
        """Run one of the statements above. Values only ever reach it as parameters."""
        sql, row = self._store.compiled[statement]
        self.cursor.execute(sql, values | {"of_ledger": self._store.name})
        return list(map(row._make, self.cursor.fetchall())) if row else []


def _row_type(statement: Any) -> Any:
    names = statement.selected_columns.keys() if statement.is_select else None
    return names and namedtuple("Row", names)


class Store:
    """One ledger's part of a database. It may be shared by threads, forked and pickled."""

    def __init__(self, place: Any, name: str, create: bool) -> None:
        self.name, self._url = name, _url_of(place, create)
        url, self._is_file = self._url, self._url.get_backend_name() == "sqlite"
        port = f":{url.port}" * bool(url.port)
        self.shown = (
            str(url.database)
            if self._is_file
            else f"postgresql://{url.host or ''}{port}/{url.database or ''}"
        )
        self._connect()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": None, "_process": None, "compiled": None}

    def _connect(self) -> None:
        if getattr(self, "_engine", None):  # after a fork, its connections are the parent's
            self._engine.dispose(close=False)
        options: dict[str, Any] = {
            "connect_timeout": CONNECT_SECONDS,
            "tcp_user_timeout": 1000 * WAIT_SECONDS,
        }
        if self._is_file:
            options = {"timeout": WAIT_SECONDS, "isolation_level": None, "check_same_thread": False}
        self._engine: sa.Engine = sa.create_engine(
            self._url,
            connect_args=options,
            paramstyle="named" if self._is_file else "pyformat",
            max_overflow=-1 if self._is_file else 10,
            hide_parameters=True,
        )
        sa.event.listen(
            self._engine, "connect", _prepare_sqlite if self._is_file else _prepare_postgresql
        )
        self.compiled = {
            k: (str(each.compile(self._engine)), _row_type(each))
            for k, each in _statements().items()
        }
        self._process = os.getpid()

    def close(self) -> None:
        if self._process == os.getpid():
            self._engine.dispose()

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[Transaction]:
        """It is committed when the block ends, unless that raises."""
        with self._explained(), closing(self._engine.raw_connection()) as connection:
            try:
                cursor = connection.cursor()
                if self._is_file:
                    cursor.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield Transaction(self, cursor)
                connection.commit()
            except self._engine.dialect.loaded_dbapi.Error:
                connection.invalidate()
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._process != os.getpid():
            self._connect()
        try:
            yield
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            self._engine.dispose()  # the pool's other connections are likely broken too
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            secrets = self._url.password, *self._url.normalized_query.get("password", ())
            for secret in filter(None, secrets):
                reason = reason.replace(secret, "***")
            raise Unavailable(
                f"The ledger in {self.shown} cannot be used: {reason}. Nothing of this call was "
                "acknowledged. Once that is mended, it is safe to make it again."
            ) from None

    def has_tables(self) -> bool:
        with self._explained():
            return sa.inspect(self._engine).has_table(LEDGERS.name)

    def lock_creation(self, work: Transaction) -> None:
        """Until there is a row to lock, this keeps two processes from both making it."""
        if not self._is_file:
            work.cursor.execute(f"SELECT pg_advisory_xact_lock({CREATION_LOCK})")

    def make_tables(self) -> None:
        if self.has_tables():
            return
        with self.transaction(writes=True) as work:
            self.lock_creation(work)
            for table in TABLES.sorted_tables:
                creation = sa.schema.CreateTable(table, if_not_exists=True)
                work.cursor.execute(str(creation.compile(self._engine)))


def _url_of(place: Any, create: bool) -> sa.URL:
    if not isinstance(place, str | os.PathLike | sa.URL):
        raise InputError(f"A ledger's store is a path or a URL, not a {type(place).__name__}.")
    if isinstance(place, os.PathLike) or (
        isinstance(place, str) and not re.match(r"\s*[\w+]{2,}:/", place)
    ):
        place = sa.URL.create("sqlite", database=os.fspath(place))
    try:
        url = sa.make_url(place)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if not url or "@" in f"{url.host}{url.database if url.get_backend_name() != 'sqlite' else ''}":
        raise InputError(
            "The URL cannot be read. Write it as postgresql://user:password@host/database, "
            "with any @ in the password as %40."
        )
    if url.get_backend_name() in ("postgres", "postgresql"):
        require_extra("postgresql", "psycopg", "A ledger in PostgreSQL")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("A ledger is kept in a file or in PostgreSQL. Give a path, or such a URL.")
    if "password=" in str(url.database):
        raise InputError("Give a PostgreSQL database as postgresql://user:password@host/database.")
    path = Path(str(url.database)).expanduser().absolute()
    if not (path.is_file() or (create and path.parent.is_dir() and not path.exists())):
        raise Absent(
            f"There is no ledger at {path}" + (", and none can be made there." if create else ".")
        )
    return sa.URL.create("sqlite", database=str(path))


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    deadline = time.monotonic() + WAIT_SECONDS
    # A write-ahead log lets readers in beside a writer. A database that is not new keeps its mode.
    while not connection.execute("PRAGMA page_count").fetchone()[0]:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except (
            sqlite3.OperationalError
        ) as error:  # this is the one lock that SQLite does not wait for
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _prepare_postgresql(connection: Any, _: object) -> None:
    wait = f"'{WAIT_SECONDS}s'"
    connection.execute(
        f"SET synchronous_commit=on; SET lock_timeout={wait}; "
        f"SET idle_in_transaction_session_timeout={wait}; "
        "SET default_transaction_isolation='read committed'"
    )
    connection.commit()

"""A ledger's tables, and every statement that is run on them."""

from collections import namedtuple
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

VERSION = 2  # of the tables, and of the JSON in them
PREFIX = "brl_"


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _text(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Text)


TABLES = sa.MetaData()
LEDGERS = sa.Table(
    "brl_ledgers",
    TABLES,
    _key("ledger"),
    sa.Column("version", sa.Integer),
    _text("terms"),
    _text("accounts"),
)
POLICIES = sa.Table("brl_policies", TABLES, _key("ledger"), _key("policy"), _text("pacer"))
EPISODES = sa.Table(
    "brl_episodes",
    TABLES,
    _key("ledger"),
    _key("id"),
    sa.Column("number", sa.BigInteger),
    sa.Column("started", sa.Double),
    _text("episode"),
    _text("actor"),
    _text("cost"),
    _text("reward"),
    sqlite_with_rowid=False,
)
STEPS = sa.Table(
    "brl_steps",
    TABLES,
    _key("ledger"),
    _key("id"),
    _key("step", sa.Integer),
    sa.Column("propensity", sa.Double),
    sa.Column("price", sa.Double),
    _text("observation"),
    _text("action"),
)
LOOKS = sa.Table(
    "brl_looks",
    TABLES,
    _key("ledger"),
    _key("policy"),
    _key("look", sa.Integer),
    _text("bets"),
    sqlite_with_rowid=False,
)


class Statement(NamedTuple):
    sql: str
    row: Any  # the named tuple of a query's rows, or None


def _where(table: sa.Table, *keys: str) -> list[Any]:
    return [table.c[key] == sa.bindparam(f"of_{key}") for key in ("ledger", *keys)]


def _select(table: sa.Table, *keys: str) -> Any:
    return sa.select(*(column for column in table.c if column.name != "ledger")).where(
        *_where(table, *keys)
    )


def _insert(table: sa.Table) -> Any:
    values: dict[str, Any] = {column.name: sa.bindparam(column.name) for column in table.c}
    return table.insert().inline().values(values | {"ledger": sa.bindparam("of_ledger")})


def _update(table: sa.Table, keys: list[str], names: list[str]) -> Any:
    values: dict[str, Any] = {name: sa.bindparam(name) for name in names}
    return table.update().where(*_where(table, *keys)).values(values)


def _statements() -> dict[str, Any]:
    accounts = sa.select(LEDGERS.c.version, LEDGERS.c.accounts).where(*_where(LEDGERS))
    return {
        "names": sa.select(LEDGERS.c.ledger),
        "terms": sa.select(LEDGERS.c.version, LEDGERS.c.terms).where(*_where(LEDGERS)),
        "create": _insert(LEDGERS),
        "accounts": accounts,
        "locked accounts": accounts.with_for_update(),
        "set accounts": _update(LEDGERS, [], ["version", "accounts"]),
        "pacer": _select(POLICIES, "policy"),
        "add pacer": _insert(POLICIES),
        "episode": _select(EPISODES, "id"),
        "episodes": _select(EPISODES).order_by(EPISODES.c.number),
        "add episode": _insert(EPISODES),
        "set episode": _update(EPISODES, ["id"], ["episode", "actor", "cost", "reward"]),
        "rename episode": _update(EPISODES, ["id"], ["id"]),
        "rename steps": _update(STEPS, ["id"], ["id"]),
        "step": _select(STEPS, "id", "step"),
        "steps": _select(STEPS).order_by(STEPS.c.id, STEPS.c.step),
        "add step": _insert(STEPS),
        "look": _select(LOOKS, "policy", "look"),
        "looks": _select(LOOKS, "policy"),
        "add look": _insert(LOOKS),
        "set look": _update(LOOKS, ["policy", "look"], ["bets"]),
    }


@cache
def statements_for(dialect: sa.Dialect) -> dict[str, Statement]:
    """SQLAlchemy writes each statement once, and the driver runs it, which halves the time."""
    compiled = {}
    for name, statement in _statements().items():
        compiled[name] = Statement(str(statement.compile(dialect=dialect)), _row_type(statement))
    return compiled


def _row_type(statement: Any) -> Any:
    return namedtuple("Row", statement.selected_columns.keys()) if statement.is_select else None


def creations_for(dialect: sa.Dialect) -> list[str]:
    creations = (sa.schema.CreateTable(table, if_not_exists=True) for table in TABLES.sorted_tables)
    return [str(creation.compile(dialect=dialect)) for creation in creations]

"""One table, from each library, file and database that may hold it."""

import json
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa

import rl
from benchmarks.ledger_store import postgresql
from rl.cli import main
from rl.data.urls import parsed_url
from rl.deploy.storage import save_policy
from rl.errors import InputError
from rl.logs.formats import databases, table_files, text
from rl.logs.source import FrameLogs, Logs

PRICED = {"env.episode_key": "none", "env.prices": {"none": 0, "mail": 1}}
QUERY = "select age, spend, tier, member, action, reward from log where tier <> '%:x' order by id"


def table():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.integers(18, 80, 600), "spend": rng.random(600).round(4)})
    log = log.assign(tier=rng.choice(["gold", "née"], 600), member=rng.random(600) < 0.5)
    log.loc[:99, "spend"] = np.nan
    log["action"] = rng.choice(["mail", "none"], 600)
    return log.assign(reward=1 * (rng.random(600) < (log.action == "mail") * log.age / 100))


@cache
def fitted():
    return rl.fit(table(), PRICED)


def written(name, write):
    write(table(), name)
    return name


def in_sqlite():
    with closing(sqlite3.connect("shop.db")) as connection:
        table().to_sql("log", connection, index_label="id")
    return "sqlite:///shop.db"


SOURCES = {
    "Polars": lambda: pl.from_pandas(table()),
    "lazy Polars": lambda: pl.from_pandas(table()).lazy(),
    "Arrow": lambda: pa.table(table()),
    "Arrow's stream": lambda: pa.table(table()).to_reader(),
    "Feather from Polars": lambda: written(
        "log.arrow",
        lambda log, name: pl.from_pandas(log).cast({"tier": pl.Categorical}).write_ipc(name),
    ),
    "DuckDB": lambda: duckdb.connect().from_df(table()),
    "Parquet": lambda: written("log.parquet", pd.DataFrame.to_parquet),
    "Feather": lambda: written("log.feather", pd.DataFrame.to_feather),
    "JSON Lines": lambda: written(
        "log.jsonl.gz", lambda log, name: log.to_json(name, orient="records", lines=True)
    ),
}


@pytest.fixture
def _small_pieces(monkeypatch):
    """So that the first pieces have nothing in the column `spend`."""
    monkeypatch.setattr(databases, "VALUES_AT_ONCE", 300)
    monkeypatch.setattr(table_files, "VALUES_AT_ONCE", 300)
    monkeypatch.setattr(table_files, "BYTES_AT_ONCE", 4000)


@pytest.mark.usefixtures("folder", "_small_pieces")
@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_gives_the_same_fit_and_a_plan_of_its_own_kind(kind):
    assert rl.fit(SOURCES[kind](), PRICED).frontier.reward.equals(fitted().frontier.reward)
    source = SOURCES[kind]()
    plan, theirs = (fitted().policy.allocate(each, 100) for each in (source, table()))
    assert type(plan) is (pd.DataFrame if isinstance(source, str) else type(source))
    plan = pa.table(plan.collect() if kind == "lazy Polars" else plan).to_pandas()
    assert list(plan) == list(theirs)
    assert plan.action.tolist() == theirs.action.tolist()


@pytest.mark.slow
@pytest.mark.usefixtures("folder", "_small_pieces")
def test_postgresql_gives_the_same_and_its_password_is_nowhere(capfd):
    with postgresql() as server:
        url = parsed_url(server.url)
        password = url.password or "s3cret"
        url = url.set(password=password).render_as_string(hide_password=False)
        table().to_sql("log", sa.create_engine(url, poolclass=sa.NullPool), index_label="id")
        settings = PRICED | {"env.query": QUERY}
        result = rl.fit(url, settings)
        assert result.frontier.reward.equals(fitted().frontier.reward)
        assert rl.evaluate(result.policy, url, settings).equals(
            rl.evaluate(result.policy, table(), PRICED)
        )
        plan = result.policy.allocate(url, 100, query=QUERY)
        assert plan.action.equals(fitted().policy.allocate(table(), 100).action)
        reading = "env.episode_key=none", "env.prices={none:0,mail:1}", f"env.query={QUERY}"
        assert main(["fit", url, *reading]) == 0
        for query in "select nothing from log", "delete from log returning id":
            assert main(["fit", url, *reading, f"env.query={query}"]) == 2
        assert main(["allocate", "results/default/policies/auto/seed0", url, reading[2]]) == 2
    assert main(["fit", url, *reading[:2], "env.query=select 1"]) == 2
    stored = pd.read_csv("results/default/frontier.csv")
    assert stored.reward.to_numpy() == pytest.approx(result.frontier.reward)
    said = "".join(capfd.readouterr())
    assert "Cannot read from postgresql://" in said
    assert password not in said
    files = (path for path in Path("results").rglob("*") if path.is_file())
    assert not any(password.encode() in path.read_bytes() for path in files)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("url", "query", "message"),
    [
        (None, None, r"Set env\.query"),
        (None, "select * from log where age < 0", "selects no rows"),
        (None, "drop table log", "readonly"),
        ("sqlite:///other.db", "select 1", "There is no database"),
        ("nodb://me:s3cret@host/shop", "select 1", "Cannot read from nodb://host/shop"),
        ("shop.db", "select 1", "needs a database's URL"),
    ],
)
def test_a_query_that_cannot_work_is_named(url, query, message):
    ours = in_sqlite()
    with pytest.raises(InputError, match=message):
        rl.fit(url or ours, PRICED | {"env.query": query})
    assert [path.name for path in Path().iterdir()] == ["shop.db"]


def test_a_text_file_in_many_pieces_still_names_the_right_row(folder, monkeypatch):
    monkeypatch.setattr(text, "MAX_ROW_BYTES", 1000)
    lines = table().to_csv(index=False).splitlines()
    lines[300:300] = [",,", "", ",,"]
    Path("log.csv").write_text("\n".join(["Mailing", *lines]))
    reading = {"episode_key": "none", "cost": "none"}
    ours, theirs = Logs("log.csv", **reading).read(), FrameLogs("", table(), **reading).read()
    assert (ours.batch.observation == theirs.batch.observation).all()
    lines[498] = lines[498][:-1] + "many"
    Path("log.csv").write_text("\n".join(["Mailing", *lines]))
    with pytest.raises(InputError, match="row 500, column 'reward'"):
        Logs("log.csv", **reading).read()


def test_a_plan_keeps_the_cells_of_json_lines_as_they_were(folder):
    own = {"id": 2**62 + 1, "at": "2020-01-01T10:00:00+02:00", "share": 1.2345678901234567e-12}
    row = {"age": 70, "spend": 0.5, "tier": "gold", "member": True}
    rows = [own | row, own | row | {"id": None}]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, rows)))
    save_policy(Path("policy"), fitted().policy)
    assert main(["allocate", "policy", "new.jsonl", "--total", "1", "-o", "plan.jsonl"]) == 0
    planned = map(json.loads, Path("plan.jsonl").read_text().splitlines())
    assert [{key: each[key] for key in rows[0]} for each in planned] == rows
    assert fitted().policy.allocate("new.jsonl", 1).id[0] == own["id"]

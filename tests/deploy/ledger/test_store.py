"""A ledger loses nothing and leaks nothing, in SQLite and in a real PostgreSQL server."""

import multiprocessing
import os
import pickle
import shutil
import socket
import struct
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa

import rl
from benchmarks.ledger_store import PASSWORD, killed_at_random
from rl.cli import main
from rl.deploy.ledger.stores.hot_journal import MAGIC
from rl.deploy.storage import save_policy
from rl.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")
ROW = {"score": 2.0, "member": 1}


@pytest.mark.slow
def test_processes_that_are_killed_lose_no_record_and_count_none_twice(campaign, store):
    acknowledged, *faults = killed_at_random(campaign, store, kills=25).values()
    assert acknowledged > 20
    assert faults == [0, 0, 0]


def test_threads_that_all_open_a_new_ledger_share_it_and_keep_its_total(priced, store):
    def spend(_):
        with priced.ledger(store, 10, 80, name="threads") as ledger:
            return sum(ledger.start().act(ROW | {"postage": 1}) == "coupon" for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(spend, range(4))) == 10
    assert rl.open_ledger(store, "threads").status()["episodes"] == 120


def test_costs_come_late_apart_and_twice_and_users_text_stays_text(campaign, store):
    name, key = "x'; DROP TABLE brl_ledgers; --", "%(id)s :id ' \\ é"
    ledger = campaign.ledger(store, 100, 10, name=name)
    first, second = ledger.start(key), ledger.start()
    action = first.act(ROW)
    assert ledger.start(key).act(ROW) == ledger.resume(key).act(ROW) == action
    books = pickle.loads(pickle.dumps(rl.open_ledger(store, name)))
    assert [books.record(second.id, 1), books.record(key, reward=3), books.record(key, [2])] == [
        True
    ] * 3
    assert not books.record(key, 2, 3)
    assert books.record(second.id, reward=0.3)
    assert not books.record(second.id, reward=np.float32(0.3))
    before = ledger.status()
    assert (before["spent"], before["pending"], before["episodes_left"]) == (3, 0, 8)
    for call, message in [
        (lambda: books.record(key, 5), "replace=True"),
        (lambda: books.record("nobody", 1), "no episode 'nobody'"),
        (lambda: books.record(key, np.nan), "finite number"),
        (lambda: books.record(key, 2, [1, 2]), "took 1 steps"),
        (lambda: books.record(None, 1), "id"),
        (lambda: ledger.start("a\0b"), "id"),
        (lambda: first.act(ROW | {"score": 0}), "is over"),
        (lambda: campaign.ledger(store, 200, 10, name=name), "total=100.0, and not 200"),
        (lambda: campaign.ledger(store, hard=True, name=name), "hard=False"),
        (lambda: rl.open_ledger(store, "other"), "no ledger named"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert ledger.status() == before
    assert books.record(key, 1.5, replace=True)
    assert campaign.ledger(store, name=name).status()["spent"] == 2.5
    assert books.log()[["episode", "cost", "reward"]].to_numpy().tolist() == [[key, 1.5, 3]]


@pytest.mark.slow
def test_a_server_that_is_down_gives_an_error_and_the_same_call_works_later(campaign, server):
    ledger = campaign.ledger(server.url, 100, 10, name="down")
    actor = ledger.start()
    server.control("-m", "immediate", "stop")
    try:
        for call in lambda: actor.act(ROW), lambda: ledger.record(actor.id, 1):
            with pytest.raises(InputError, match="cannot be used"):
                call()
    finally:
        server.control("start")
    assert actor.act(ROW) in ("coupon", "none")
    assert ledger.record(actor.id, 1)
    assert ledger.status()["spent"] == 1
    assert PASSWORD not in repr(ledger)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda url: url.replace("app:", "nobody:"),
        lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"),
        lambda url: url.replace("://", ":/"),
        lambda url: url.replace("postgresql", "mysql"),
        lambda url: url.replace(f"app:{PASSWORD}@", "") + f"?user=nobody&password={PASSWORD}",
    ],
)
def test_no_error_shows_a_password(campaign, server, change, capsys, folder):
    url = change(server.url)
    with pytest.raises(InputError) as caught:
        campaign.ledger(url, 1, 1)
    assert main(["ledger", url]) == 2
    assert PASSWORD not in "".join(
        [*traceback.format_exception(caught.value), *capsys.readouterr()]
    )
    assert not list(folder.iterdir())


def test_a_full_disk_changes_nothing(campaign):
    ledger = campaign.ledger("spend.db", 100, 1000)
    with ledger.store.transaction(writes=False) as work:
        work.cursor.execute("PRAGMA max_page_count=12")
    ids = []

    def fill():
        while True:
            ids.append(ledger.start().id)

    with pytest.raises(InputError, match="disk is full"):
        fill()
    assert ledger.status()["episodes"] == len(ids) > 0
    assert ledger.record(ids[-1], 1)


def test_what_is_no_ledger_is_left_alone(campaign, folder):
    (folder / "notes.txt").write_text(text := "my notes, " * 100)
    for call, message in [
        (lambda: campaign.ledger("notes.txt", 1, 1), "not a database"),
        (lambda: campaign.ledger("no/such.db", 1, 1), "none can be made"),
        (lambda: campaign.ledger("new.db"), "no ledger at"),
        (lambda: campaign.ledger("new.db", 1), "episodes or until"),
        (lambda: campaign.ledger("new.db", -1, 1), "at least 0"),
        (lambda: campaign.ledger("new.db", 1, 0.5), "whole number"),
        (lambda: campaign.ledger("new.db", 1, until="soon"), "must be a time"),
        (lambda: campaign.ledger("new.db", 1, until="2001-01-01"), "has passed"),
        (lambda: campaign.ledger("new.db", 1, 1, explore=2), "from 0 to 1"),
        (lambda: campaign.ledger("new.db", 1, 1, free_action="nap"), "coupon, none"),
        (lambda: campaign.ledger(sa.make_url("sqlite://"), 1, 1), "in a file"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert [path.read_text() for path in folder.iterdir()] == [text]


@pytest.mark.slow
def test_acting_through_a_ledger_imports_nothing_heavy(campaign, folder):
    save_policy(folder / "policy", campaign)
    code = (
        "import rl, sys; ledger = rl.load_policy('policy').ledger('l.db', 1, 9, explore=0.5)\n"
        f"actor = ledger.start(); actor.act({ROW}); ledger.record(actor.id, 0); ledger.status()\n"
        "print({'torch', 'hydra', 'snakemake', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_copy_of_the_file_is_whole_and_only_its_owner_reads_either(campaign, folder):
    ledger = campaign.ledger("spend.db", 100, 10)
    ledger.record(ledger.start().id, 2)
    assert {path.stat().st_mode & 0o077 for path in folder.iterdir()} == {0}
    shutil.copy("spend.db", "backup.db")
    lost = ledger.start().id
    assert rl.open_ledger("backup.db").status()["spent"] == 2
    os.chmod("backup.db", 0o644)
    os.replace("backup.db", "spend.db")
    assert ledger.start().id != lost
    assert (folder / "spend.db").stat().st_mode & 0o077 == 0
    assert ledger.status()["episodes"] == 2
    os.remove("spend.db")
    with pytest.raises(InputError, match="cannot be used"):
        ledger.start()
    assert not (folder / "spend.db").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_restored", [False, True])
def test_a_killed_commit_is_rolled_back_into_its_own_file_alone(campaign, folder, is_restored):
    ledger = campaign.ledger("spend.db", 100, 100)
    ledger.start()
    shutil.copy("spend.db", "backup.db")
    for _ in range(40):
        ledger.start()
    # A commit is whole on disk just before its journal's header is wiped, which this undoes.
    journal = folder / "spend.db-journal"
    size = (folder / "spend.db").stat().st_size
    journal.unlink()
    ledger.close()
    ledger.start()
    header = struct.pack(">8sIIIII", MAGIC, 2**32 - 1, 0, size // 4096, 512, 4096)
    journal.write_bytes(header.ljust(512, b"\0") + _with_checksums(journal.read_bytes()[512:]))
    if is_restored:
        shutil.copy("backup.db", "spend.db")
    with ledger.reading() as books:
        assert books.accounts.started == len(books.episodes()) == (1 if is_restored else 41)


def _with_checksums(records):
    """A journal's records, as they are when its header's nonce is 0."""
    pages = [records[at : at + 4100] for at in range(0, len(records) - 4103, 4104)]
    return b"".join(page + sum(page[4:][4096 - 200 : 0 : -200]).to_bytes(4) for page in pages)


@pytest.mark.slow
def test_closing_the_file_within_a_transaction_lets_no_other_process_in(campaign, folder):
    ledger = campaign.ledger("spend.db", 100, 10)
    key = ledger.start().id
    context = multiprocessing.get_context("fork")
    go = context.Event()
    other = context.Process(target=lambda: go.wait(30) and ledger.record(key, 1))
    other.start()
    with ledger.changing():
        (folder / "spend.db").read_bytes()  # this drops SQLite's own locks
        go.set()
        other.join(0.3)
        assert other.is_alive()
    other.join()
    assert ledger.status()["spent"] == 1


@pytest.mark.slow
def test_ledgers_share_connections_that_are_checked_and_keep_no_setting(campaign, server):
    ledgers = [campaign.ledger(server.url, 100, 10, name=f"shared {i}") for i in range(20)]
    others = "FROM pg_stat_activity WHERE usename = 'app' AND pid <> pg_backend_pid()"
    others += " AND backend_type = 'client backend'"
    with psycopg.connect(server.url, autocommit=True) as watcher:
        ended = watcher.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}").fetchall()
    assert 1 <= len(ended) <= 5
    for ledger in ledgers:
        ledger.start().act(ROW)
    with ledger.store.transaction(writes=False) as work:
        assert work.cursor.execute("SHOW lock_timeout").fetchone() == ("0",)
        assert not work.cursor.execute("SELECT * FROM pg_prepared_statements").fetchall()


@pytest.mark.slow
def test_a_url_may_list_several_hosts_and_a_database_may_be_ascii(campaign, server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = server.url.replace("@", f"@127.0.0.1:{unheard.getsockname()[1]},")
        with campaign.ledger(url.removesuffix("postgres") + "plain", 100, 10) as ledger:
            ledger.start("é").act(ROW)
            ledger.record("é", 1, 1)
            assert ledger.log().episode.tolist() == ["é"]
            assert PASSWORD not in repr(ledger)


def test_the_store_keeps_no_unit_by_name_no_unknown_word_and_dates_as_dates(folder):
    rng = np.random.default_rng(0)
    words = ["please", "refund", "my", "late", "broken", "parcel", "thanks", "again"]
    log = pd.DataFrame({"email": [f"{i // 2}@example.org" for i in range(400)]})
    log["note"] = [" ".join(rng.choice(words, 6)) for _ in range(400)]
    log["when"] = pd.Timestamp("2031-03-01") + pd.to_timedelta(rng.integers(0, 10**6, 400), "s")
    log["action"], log["reward"] = rng.choice(["call", "none"], 400), rng.random(400) < 0.3
    settings = {"env.episode_key": "none", "env.unit_key": "email"}
    policy = rl.fit(log, settings | {"env.prices": {"call": 1, "none": 0}}).policy
    ledger = policy.ledger("spend.db", 5, 10)
    for email in "ada@example.org", "bo@example.org", "Ada@example.org":
        when = np.datetime64("2031-03-04T19:30", "ns")
        (actor := ledger.start()).act({"email": email, "note": "Refund card 4111", "when": when})
        ledger.record(actor.id, reward=1)
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"example.org" not in stored
    assert b"card 4111" not in stored
    logged = ledger.log()
    assert logged.email.duplicated().tolist() == [False, False, True]
    assert (logged.note[0], logged.when[0]) == ("refund", "2031-03-04 19:30:00")

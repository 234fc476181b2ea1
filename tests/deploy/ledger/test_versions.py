"""Ledgers of every version open whole, and go on."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

import rl
from rl.deploy.ledger.stores.schema import VERSION
from rl.errors import InputError
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("folder")
FIXTURES = ROOT / "tests/fixtures"
ESTIMATES = {"pending", "left", "cost_ratio", "on_track", "messages"}  # the rest are records


def _restored(name):
    with closing(sqlite3.connect("spend.db")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.executescript((FIXTURES / name / "ledger.sql").read_text())
    return json.loads((FIXTURES / name / "status.json").read_text())


def _stored(query):
    with closing(sqlite3.connect("spend.db")) as connection, connection:
        return connection.execute(query).fetchall()


def test_a_stored_ledger_opens_and_goes_on_and_a_later_version_is_refused():
    expected = _restored("ledger1")
    ledger = rl.load_policy(FIXTURES / "format1/uplift").ledger("spend.db")
    status = ledger.status()
    assert all(status[key] == expected[key] for key in expected.keys() - ESTIMATES)
    assert ledger.log().episode.tolist() == ["first", "second"]
    assert ledger.record("open", 0, 1)
    assert ledger.start().id.endswith("4")
    _stored(f"UPDATE brl_ledgers SET version = {VERSION + 1}")
    for call in lambda: rl.open_ledger("spend.db"), ledger.start:
        with pytest.raises(InputError, match="Upgrade"):
            call()


@pytest.mark.parametrize("name", ["ledger1_mid_period", "ledger2"])
def test_a_ledger_in_mid_period_finishes_its_episodes(name, folder):
    expected = _restored(name)
    versions = _stored("SELECT version FROM brl_ledgers")
    books = rl.open_ledger("spend.db", clock=lambda: expected["now"])
    status = books.status()
    assert all(status[key] == value for key, value in expected["status"].items())
    assert books.log()[["episode", "step", "action", "cost"]].to_numpy().tolist() == expected["log"]
    assert _stored("SELECT version FROM brl_ledgers") == versions, "reading changes nothing"

    ledger = rl.load_policy(FIXTURES / "format3/budget").ledger("spend.db", clock=books.clock)
    assert _stored("PRAGMA journal_mode") == [("delete",)]
    assert (folder / "spend.db").stat().st_mode & 0o077 == 0
    assert ledger.status() == status
    actor = ledger.resume(7.0)
    assert [actor.act(expected["observation"], step=step) for step in (0, 1)] == expected["actions"]
    ledger.record(7.0, 0.5, 1)
    ledger.start().act(expected["observation"])
    assert ledger.status()["spent"] == pytest.approx(status["spent"] + 0.5)
    assert _stored("SELECT policy FROM brl_policies") == [("d3ae7c264182536b",)]


def test_an_earlier_release_s_episode_is_refused_with_another_policy():
    now = _restored("ledger2")["now"]
    policy = rl.load_policy(FIXTURES / "format3/budget")
    first, *rest = policy.certificate.settings
    settings = replace(first, episodes=first.episodes + 1), *rest
    other = replace(policy, certificate=replace(policy.certificate, settings=settings))
    with pytest.raises(InputError, match="Another policy"):
        other.ledger("spend.db", clock=lambda: now).resume(7)

import pytest

import rl
from benchmarks.ledger_store import postgresql
from benchmarks.ledger_tasks import DAYS, DEAREST, Pump, policy_for


@pytest.fixture(scope="session")
def server():
    with postgresql() as started:
        yield started


@pytest.fixture
def campaign():
    return policy_for("campaign", 3000)


@pytest.fixture
def priced():
    return policy_for("known prices", 3000)


@pytest.fixture(scope="session")
def pump():
    settings = {"learner": "table", "learner.cells": "auto", "collect.exploration": "random"}
    settings |= {"collect.episodes": 300, "calibrate.episodes": 3000, "evaluate.episodes": 100}
    return rl.fit(Pump, settings | {"env.horizon": DAYS, "env.max_cost": DAYS * DEAREST}).policy


@pytest.fixture(params=["SQLite", pytest.param("PostgreSQL", marks=pytest.mark.slow)])
def store(request):
    return "spend.db" if request.param == "SQLite" else request.getfixturevalue("server").url


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """That matters only when the power fails, and would take most of these tests' time."""
    monkeypatch.setattr("rl.deploy.ledger.stores.sqlite.SYNCHRONOUS", "OFF")

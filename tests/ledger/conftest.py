import pytest

from benchmarks.ledger_store import postgresql
from benchmarks.ledger_tasks import policy_for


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

"""A ledger without a policy: recording costs, and reading its status and its log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rl.data.files import from_json
from rl.data.words import listed
from rl.deploy.ledger.accounts import Accounts
from rl.deploy.ledger.episodes import Episode, as_text
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.ids import checked_id
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.migration import migrated
from rl.deploy.ledger.outcomes import check_steps, checked_costs, checked_signal, is_news
from rl.deploy.ledger.status import status_of
from rl.deploy.ledger.stores.schema import VERSION
from rl.deploy.ledger.stores.store import Store, Transaction
from rl.deploy.ledger.terms import Terms, checked_time
from rl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

USUAL_NAME = "default"


class _Undo(Exception):
    """It rolls a transaction back."""


def stored_terms(work: Transaction) -> Terms | None:
    if not (work.has_ledgers() and (found := work.rows("terms"))):
        return None
    _check_version(found[0].version, work.place)
    return from_json(Terms, found[0].terms, Path(work.place))


def open_ledger(
    store: Any, name: str = USUAL_NAME, clock: Callable[[], float] = time.time
) -> "Books":
    """Open a ledger to record costs, or to read its status or its log. That needs no policy."""
    opened = Store(store, checked_id(name, "A ledger's name"), create=False)
    with opened.transaction(writes=False) as work:
        if terms := stored_terms(work):
            return Books(opened, terms, clock)
        names = [row.ledger for row in work.rows("names")] if work.has_ledgers() else []
    others = f" It has: {listed(names)}." if names else ""
    raise InputError(f"{opened.shown} has no ledger named {name!r}.{others}")


class Books:
    def __init__(self, store: Store, terms: Terms, clock: Callable[[], float]) -> None:
        self.store = store
        self.terms = terms
        self.clock = clock
        self._policies: dict[str, Expectations] = {}

    def __repr__(self) -> str:
        return f"<ledger {self.store.name!r} in {self.store.shown}, of {self.terms.shown('total')}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database's connections. Nothing is lost without it."""
        self.store.close()

    def now(self) -> float:
        return checked_time(self.clock)

    def record(
        self, id: Any, cost: Any = None, reward: Any = None, *, replace: bool = False
    ) -> bool:
        """Store what an episode cost, or earned, or both. It returns whether that was news.

        Each is a total or a list by step. Recording the same again changes nothing, and other
        values need `replace`.
        """
        if cost is None and reward is None:
            raise InputError("Give the episode's cost, or its reward, or both.")
        with self.changing() as journal:
            old = new = journal.episode(checked_id(id))
            if cost is not None:
                task = journal.policies[old.plan.policy].task
                paid = checked_costs(cost, self.terms.costs, task.costs)
                check_steps(paid, old.steps, old.id)
                if is_news(paid, old.cost, old.id, replace):
                    new = new._replace(cost=paid)
            if reward is not None:
                earned = checked_signal(reward, "reward")
                check_steps([earned], old.steps, old.id)
                if is_news([earned], None if old.reward is None else [old.reward], old.id, replace):
                    new = new._replace(reward=earned)
            if new is old:
                return False
            now = self.now()
            if _outcomes_known(new) > _outcomes_known(old):
                new = new._replace(recorded=(now, journal.accounts.started))
            journal.change(old, new, now)
        return True

    def status(self) -> dict[str, Any]:
        """Where the ledger stands. With several costs, each amount is a dict by name."""
        with self.reading() as journal:
            return status_of(journal, self.now())

    def log(self) -> "pd.DataFrame":
        """A row for each decision of a fair sample of the episodes. `rl.fit` reads it as it is."""
        from rl.deploy.ledger.table import log_of  # acting needs no pandas, which is slow to import

        with self.reading() as journal:
            rows = journal.work.rows("episodes")
            steps = journal.work.rows("steps")
        return log_of(journal, list(map(Episode.from_row, rows)), steps, self.now())

    @contextmanager
    def changing(self) -> Iterator[Journal]:
        """A transaction that has the accounts to itself, and stores them as it ends."""
        with self.store.transaction(writes=True) as work:
            stored = self._stored_accounts(work, "locked accounts")
            if stored.version < VERSION:
                accounts = migrated(work, self.terms, stored.accounts, self._policies)
            else:
                accounts = Accounts.from_text(stored.accounts)
            yield Journal(work, self.terms, accounts, self._policies)
            if (text := as_text(accounts)) != stored.accounts:
                work.rows("set accounts", version=VERSION, accounts=text)
        if stored.version < VERSION:
            self.store.reconnect()

    @contextmanager
    def reading(self) -> Iterator[Journal]:
        """One state of the ledger. An earlier version's stays as it is, for whatever runs on it."""
        with self.store.transaction(writes=False) as work:
            stored = self._stored_accounts(work, "accounts")
            if stored.version == VERSION:
                yield Journal(work, self.terms, Accounts.from_text(stored.accounts), self._policies)
                return
        with suppress(_Undo), self.changing() as journal:
            yield journal
            raise _Undo

    def _stored_accounts(self, work: Transaction, statement: str) -> Any:
        if not (found := work.rows(statement)):
            raise InputError(
                f"{work.place} no longer has the ledger {self.store.name!r}. Restore a backup "
                "that has it, or open it again with its terms to begin anew."
            )
        _check_version(found[0].version, work.place)
        return found[0]


def _outcomes_known(episode: Episode) -> int:
    return (episode.cost is not None) + (episode.reward is not None)


def _check_version(version: int, place: str) -> None:
    if version > VERSION:
        raise InputError(
            f"The ledger in {place} has version {version}, and this budgeted-rl reads up to "
            f"{VERSION}. Upgrade budgeted-rl."
        )

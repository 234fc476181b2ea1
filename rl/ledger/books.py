"""A ledger without a policy: recording costs, and reading its status and its log."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rl.data.files import from_json
from rl.data.words import listed
from rl.errors import InputError
from rl.ledger.accounts import Accounts, Episode, as_text
from rl.ledger.outcomes import (
    Signal,
    are_alike,
    check_steps,
    checked_costs,
    checked_signal,
    total_of,
)
from rl.ledger.pacing import Pacer
from rl.ledger.store import VERSION, Store, Transaction
from rl.ledger.terms import Terms
from rl.policy.budgets import as_given

if TYPE_CHECKING:
    import pandas as pd

USUAL_NAME, LONGEST_ID = "default", 200


class Entry(NamedTuple):
    """An episode as it is stored."""

    episode: Episode
    actor: str | None
    cost: list[Signal] | None
    reward: Signal | None


def checked_id(given: Any, what: str = "An episode's id") -> str:
    text = str(given) if isinstance(given, str | Integral) or hasattr(given, "hex") else ""
    if not (0 < len(text) <= LONGEST_ID and text.isprintable()):
        raise InputError(
            f"{what} is a whole number or up to {LONGEST_ID} characters, not {given!r:.80}."
        )
    return text


def stored_terms(store: Store, work: Transaction) -> Terms | None:
    if not (found := work.rows("terms")):
        return None
    if (version := found[0].version) > VERSION:
        raise InputError(
            f"The ledger in {store.shown} has version {version}, and this budgeted-rl reads up to "
            f"{VERSION}. Upgrade budgeted-rl."
        )
    return from_json(Terms, found[0].terms, Path(store.shown))


def open_ledger(
    store: Any, name: str = USUAL_NAME, clock: Callable[[], float] = time.time
) -> "Books":
    """Open a ledger to record costs, or to read its status or its log. That needs no policy."""
    opened = Store(store, checked_id(name, "A ledger's name"), create=False)
    has_tables = opened.has_tables()
    with opened.transaction(writes=False) as work:
        names = [row.ledger for row in work.rows("names")] if has_tables else []
        if not (terms := names and stored_terms(opened, work)):
            others = f" It has: {listed(names)}." * bool(names)
            raise InputError(f"{opened.shown} has no ledger named {name!r}.{others}")
    return Books(opened, terms, clock)


class Books:
    def __init__(self, store: Store, terms: Terms, clock: Callable[[], float]) -> None:
        self.store, self.terms, self.clock = store, terms, clock
        self._pacers: dict[str, Pacer] = {}

    def __repr__(self) -> str:
        return f"<ledger {self.store.name!r} in {self.store.shown}, of {self.terms.shown('total')}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database's connections. Nothing is lost without it."""
        self.store.close()

    def record(
        self, id: Any, cost: Any = None, reward: Any = None, *, replace: bool = False
    ) -> bool:
        """Store what an episode cost, or earned, or both. It returns whether that was news.

        Each is a total or a list by step. Recording the same again changes nothing, and other
        values need `replace`.
        """
        if cost is None and reward is None:
            raise InputError("Give the episode's cost, or its reward, or both.")
        key, earned = checked_id(id), None if reward is None else checked_signal(reward, "reward")
        with self.changing() as (work, accounts):
            episode, _, had, had_earned = self.entry(work, key)
            pacer = self.pacer(work, episode.policy)
            paid = None if cost is None else checked_costs(cost, self.terms.costs, pacer.task.costs)
            rewards = [None if each is None else [each] for each in (earned, had_earned)]
            check_steps([*(paid or ()), *(rewards[0] or ())], episode.steps, key)
            news = _is_news(paid, had, key, replace), _is_news(rewards[0], rewards[1], key, replace)
            if paid and news[0]:
                self._settle(accounts, episode, pacer, paid)
            if any(news):
                outcome = (paid if news[0] else had), (earned if news[1] else had_earned)
                texts = (None if each is None else as_text(each) for each in outcome)
                work.rows(
                    "set outcome",
                    of_id=key,
                    episode=as_text(episode),
                    cost=next(texts),
                    reward=next(texts),
                )
        return any(news)

    def status(self) -> dict[str, Any]:
        """Where the ledger stands. With several costs, each amount is a dict by name."""
        with self.store.transaction(writes=False) as work:
            accounts = Accounts.from_text(work.rows("accounts")[0].accounts)
            pacer, terms = self.pacer(work, accounts.policy), self.terms
        to_come = self.to_come(accounts, self.clock())
        outlooks, spent = (
            pacer.outlooks(terms, accounts, to_come),
            [a.spent for a in accounts.by_cost],
        )
        amounts = {
            "total": terms.total,
            "spent": spent,
            "pending": [each.pending for each in outlooks],
            "left": [
                t - s - o.pending for t, s, o in zip(terms.total, spent, outlooks, strict=True)
            ],
            "budget": pacer.next_episode(terms, accounts, to_come, 0, []).budget,
            "cost_ratio": [each.ratio for each in outlooks],
        }
        alarm, shortfall = (
            accounts.alarms.get(accounts.policy),
            self.shortfall(pacer, accounts, to_come),
        )
        return {name: as_given(each, terms.costs) for name, each in amounts.items()} | {
            "episodes": accounts.started,
            "episodes_open": accounts.open,
            "episodes_left": None if to_come is None else round(to_come),
            "risk": 0.0 if terms.hard or pacer.is_priced(accounts) else terms.risk,
            "on_track": not shortfall,
            "alarm": bool(alarm),
            "messages": [text for text in (alarm, shortfall) if text],
        }

    def log(self) -> "pd.DataFrame":
        """A row for each decision whose cost and reward are known. `rl.fit` reads it as it is."""
        from rl.ledger.table import log_of  # acting needs no pandas, which is slow to import

        with self.store.transaction(writes=False) as work:
            accounts = Accounts.from_text(work.rows("accounts")[0].accounts)
            pacers = {key: self.pacer(work, key) for key in accounts.records}
            episodes, steps = work.rows("episodes"), work.rows("steps")
        return log_of(pacers, accounts, episodes, steps, self.terms.hard)

    def to_come(self, accounts: Accounts, now: float) -> float | None:
        if self.terms.until is None or not accounts.arrivals:
            return max(0, (self.terms.episodes or 0) - accounts.started)
        return accounts.arrivals.expected(now, self.terms.until)

    def shortfall(self, pacer: Pacer, accounts: Accounts, to_come: float | None) -> str | None:
        """A warning, if even the safest setting would pass a total."""
        names, outlooks = self.terms.costs or ("",), pacer.outlooks(self.terms, accounts, to_come)
        for name, total, outlook in zip(names, self.terms.total, outlooks, strict=True):
            if outlook.at_safest > total * (1 + 1e-9):
                way_out = "The last episodes will take the free action" * pacer.can_sit_out
                return (
                    f"Even the safest setting would bring {name or 'the cost'} to about "
                    f"{outlook.at_safest:,.4g}, past its total of {total:,.10g}. "
                    f"{way_out or 'Run fewer episodes, or go on in a ledger with a larger total'}."
                )
        return None

    @contextmanager
    def changing(self) -> Iterator[tuple[Transaction, Accounts]]:
        """A transaction that has the accounts to itself, and stores them as it ends."""
        with self.store.transaction(writes=True) as work:
            accounts = Accounts.from_text(before := work.rows("locked accounts")[0].accounts)
            yield work, accounts
            if (after := as_text(accounts)) != before:
                work.rows("set accounts", accounts=after)

    def entry(self, work: Transaction, key: str) -> Entry:
        if not (found := work.rows("episode", of_id=key)):
            raise InputError(
                f"The ledger in {self.store.shown} has no episode {key!r}. Give the id of an actor "
                "that this ledger started."
            )
        episode, actor, cost, reward = found[0]
        return Entry(
            Episode(**json.loads(episode)),
            actor,
            cost and json.loads(cost),
            reward and json.loads(reward),
        )

    def pacer(self, work: Transaction, fingerprint: str) -> Pacer:
        if fingerprint not in self._pacers:
            text = work.rows("pacer", of_policy=fingerprint)[0].pacer
            self._pacers[fingerprint] = from_json(Pacer, text, Path(self.store.shown))
        return self._pacers[fingerprint]

    def _settle(
        self, accounts: Accounts, episode: Episode, pacer: Pacer, paid: list[Signal]
    ) -> None:
        costs, discount = list(map(total_of, paid)), pacer.certificate.gamma_c
        if limit := self.terms.limit:
            costs = [float(limit.of(costs[0]))]
        tested: list[float] | None = costs
        if discount < 1 and episode.steps > 1:  # the certificate is about a discounted sum
            steps = [each for each in paid if isinstance(each, list)]
            sums = [sum(c * discount**t for t, c in enumerate(each)) for each in steps]
            tested = sums if len(sums) == len(paid) else None
        if episode.is_priced and episode.steps and not _within(costs, episode.counted):
            accounts.prices_hold = False
            accounts.sound(episode, "An episode cost more than its known prices.")
        elif episode.sits_out and any(cost > 0 for cost in costs):
            accounts.sound(episode, "The action that should be free had a cost.")
        elif pacer.task.max_cost and not _within(costs, list(pacer.task.max_cost)):
            accounts.sound(episode, "An episode cost more than env.max_cost.")
        accounts.settle(episode, costs, tested)


def _within(costs: list[float], limits: list[float]) -> bool:
    return all(cost <= most + 1e-6 * abs(most) for cost, most in zip(costs, limits, strict=True))


def _is_news(new: list[Signal] | None, had: list[Signal] | None, key: str, replace: bool) -> bool:
    if new is None or had is None:
        return new is not None
    if not (replace or are_alike(new, had)):
        before, now = (", ".join(f"{total_of(x):g}" for x in each) for each in (had, new))
        raise InputError(
            f"Episode {key!r} has {before} on record, and this says {now}. To correct it, record "
            "its whole total with replace=True."
        )
    return replace and new != had

"""A ledger with a policy, which starts episodes at the budget that keeps its total."""

import logging
import secrets
from collections.abc import Callable
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from rl.data.files import to_json
from rl.errors import InputError
from rl.ledger.accounts import Account, Accounts, Record, as_text
from rl.ledger.actor import Exhausted, LedgerActor
from rl.ledger.arrivals import Arrivals
from rl.ledger.books import Books, checked_id, stored_terms
from rl.ledger.pacing import Pacer, fits
from rl.ledger.store import VERSION, Absent, Store
from rl.ledger.terms import NEW_TERMS, Terms, asked_for, check_agrees, new_terms
from rl.policy.policy import Policy
from rl.policy.rules.answers import reader_for, space_in_words
from rl.types import Array

CHECKED_EVERY = 20  # episodes, for a total that cannot be kept
LEAST_FOR_A_RATE = 30  # episodes, before their rate is trusted for a warning


class Ledger(Books):
    """Threads may share one, and any number of processes may open the same store."""

    def __init__(
        self,
        policy: Policy,
        place: Any,
        name: str,
        given: dict[str, Any],
        explore: float,
        free_action: Any,
        seed: int | None,
        clock: Callable[[], float],
    ) -> None:
        task, asked = policy.family.task, asked_for(policy.family.task, **given)
        if not (isinstance(explore, int | float | np.number) and 0 <= explore <= 1):
            raise InputError(f"explore is a share of the episodes, from 0 to 1, not {explore!r}.")
        self.policy, self.explore = policy, float(explore)
        self._seed, self._warned = _checked_seed(seed), False
        self.free_actions = _free_actions(policy, free_action)
        self.own = Pacer(policy.fingerprint, policy.certificate, task, len(self.free_actions) > 0)
        self._check_can_promise(asked.get("hard", False))
        is_whole = "total" in asked and ("episodes" in asked or asked.get("until", -inf) > clock())
        try:
            store = Store(place, checked_id(name, "A ledger's name"), create=is_whole)
        except Absent as absent:
            raise InputError(f"{absent} {'' if is_whole else NEW_TERMS}".strip()) from None
        super().__init__(store, self._opened(store, asked, clock()), clock)
        self._pacers[policy.fingerprint] = self.own
        with self.changing() as (work, accounts):
            if policy.fingerprint not in accounts.records:
                work.rows("add pacer", policy=policy.fingerprint, pacer=to_json(self.own))
                accounts.records[policy.fingerprint] = [Record() for _ in self.terms.total]
                accounts.policy = policy.fingerprint
        self._warn_early(accounts, self.to_come(accounts, clock()))

    def start(self, id: Any = None, seed: int | None = None) -> LedgerActor:
        """Begin an episode. With an `id` of your own that is already here, it is resumed."""
        key, own_seed = None if id is None else checked_id(id), _checked_seed(seed)
        with self.changing() as (work, accounts):
            if key is not None and work.rows("episode", of_id=key):
                return self._resumed(key, *self.entry(work, key)[:2])
            now = self.clock()
            if accounts.arrivals:
                accounts.arrivals.note(now)
            to_come = self.to_come(accounts, now)
            accounts.usual = (
                accounts.usual if self.terms.episodes else accounts.started + (to_come or 0) + 1
            )
            seeds = own_seed or [*(self._seed or [accounts.token]), accounts.started]
            episode = self.own.next_episode(self.terms, accounts, to_come, self.explore, seeds)
            account = accounts.by_cost[0]
            if episode.is_priced and not fits(
                account.spent + account.reserved, episode.reserved[0], self.terms.total[0]
            ):
                raise Exhausted(
                    f"The total of {self.terms.shown('total')} cannot pay for another episode, "
                    "even of the cheapest actions. Go on in a new ledger."
                )
            accounts.begin(episode)
            key = key or f"{accounts.token % 16**8:08x}-{accounts.started:09}"
            work.rows(
                "add episode",
                id=key,
                number=accounts.started,
                started=now,
                episode=as_text(episode),
            )
        if not accounts.started % CHECKED_EVERY:
            self._warn_early(accounts, to_come and to_come - 1)
        return LedgerActor(self, self.policy, self.own, self.free_actions, key, episode, None)

    def resume(self, id: Any) -> LedgerActor:
        """The actor of an episode that any process began, ready for its next step."""
        with self.store.transaction(writes=False) as work:
            key = checked_id(id)
            return self._resumed(key, *self.entry(work, key)[:2])

    def _resumed(self, key: str, episode: Any, state: str | None) -> LedgerActor:
        if episode.policy != self.own.fingerprint:
            raise InputError(f"Another policy began episode {key!r}. Finish it with that one.")
        return LedgerActor(self, self.policy, self.own, self.free_actions, key, episode, state)

    def _opened(self, store: Store, asked: dict[str, Any], now: float) -> Terms:
        store.make_tables()
        with store.transaction(writes=True) as work:
            store.lock_creation(work)
            if terms := stored_terms(store, work):
                check_agrees(terms, asked, store.shown)
                self._check_can_promise(terms.hard)
                return terms
            terms = new_terms(asked, now)
            accounts = Accounts([Account() for _ in terms.total], {}, secrets.randbits(62))
            accounts.usual, accounts.arrivals = (
                terms.episodes or 0,
                Arrivals() if terms.until else None,
            )
            work.rows("create", version=VERSION, terms=to_json(terms), accounts=as_text(accounts))
        return terms

    def _check_can_promise(self, hard: bool) -> None:
        task = self.own.task
        if task.is_priced and (task.least_price or 0) > 0 and not task.horizon:
            raise InputError("No action is free, so a ledger needs the policy to have env.horizon.")
        if not hard or task.is_priced:
            return
        if not task.max_cost:
            raise InputError(
                "hard=True reserves the most that an episode can cost, and this policy does not "
                "know it. Fit it with env.max_cost."
            )
        if not self.own.can_sit_out:
            raise InputError(
                "hard=True needs an action that never costs anything, and this policy knows of "
                "none. If there is one, name it with free_action=."
            )

    def _warn_early(self, accounts: Accounts, to_come: float | None) -> None:
        if self._warned or (self.terms.until and accounts.started < LEAST_FOR_A_RATE):
            return
        if text := self.shortfall(self.own, accounts, to_come):
            self._warned = True
            logging.getLogger("rl").warning("%s", text)


def _checked_seed(seed: Any) -> list[int]:
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"A seed is a whole number of at least 0, not {seed!r}.")
    return [] if seed is None else [int(seed)]


def _free_actions(policy: Policy, given: Any) -> Array:
    """As learners number them, the best first."""
    actions = policy.family.task.actions
    if given is None:
        return np.array(policy.certificate.free_actions, int)
    if (number := reader_for(actions)(given)) is None:
        raise InputError(
            f"free_action is {given!r}, and the actions are {space_in_words(actions)}."
        )
    return np.array([number])

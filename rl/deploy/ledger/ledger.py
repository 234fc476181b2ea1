"""A ledger with a policy, which starts episodes at the budget that keeps its total."""

import logging
import os
import secrets
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from rl.data.files import to_json
from rl.deploy.ledger.accounts import Account, Accounts
from rl.deploy.ledger.actor import LedgerActor
from rl.deploy.ledger.books import Books, stored_terms
from rl.deploy.ledger.episodes import Episode, as_text
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.ids import checked_id, new_id
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.pacing import Pacer
from rl.deploy.ledger.policies import LedgerPolicy
from rl.deploy.ledger.postings import least_price
from rl.deploy.ledger.status import shortfalls
from rl.deploy.ledger.stores.places import Absent
from rl.deploy.ledger.stores.schema import VERSION
from rl.deploy.ledger.stores.store import Store, Unavailable
from rl.deploy.ledger.substitutes import Exhausted, FreeActions
from rl.deploy.ledger.terms import (
    NEW_TERMS,
    Terms,
    asked_for,
    check_agrees,
    checked_time,
    new_terms,
)
from rl.errors import InputError

CHECKED_EVERY = 20  # episodes, for a total that cannot be kept


class Ledger(Books):
    """Threads may share one, and any number of processes may open the same store."""

    def __init__(
        self,
        policy: LedgerPolicy,
        place: Any,
        name: str,
        given: dict[str, Any],
        explore: float,
        free_action: Any,
        seed: int | None,
        clock: Callable[[], float],
    ) -> None:
        task = policy.family.task
        asked = asked_for(task, **given)
        if not (isinstance(explore, int | float | np.number) and 0 <= explore <= 1):
            raise InputError(f"explore is a share of the episodes, from 0 to 1, not {explore!r}.")
        self.policy = policy
        self.explore = float(explore)
        self._seed = _checked_seed(seed)
        self._warned = False
        # By process, the ids of starts that may have been stored though they raised.
        self._unanswered = defaultdict[int, list[str]](list)
        self._free = FreeActions.of(policy, free_action)
        self._expectations = Expectations(
            policy.fingerprint, policy.certificate, task, can_sit_out=len(self._free.of_all) > 0
        )
        self._check_can_promise(asked.get("hard", False))
        now = checked_time(clock)
        is_whole = "total" in asked and ("episodes" in asked or asked.get("until", -inf) > now)
        try:
            store = Store(place, checked_id(name, "A ledger's name"), create=is_whole)
        except Absent as absent:
            raise InputError(f"{absent} {'' if is_whole else NEW_TERMS}".strip()) from None
        super().__init__(store, self._opened(store, asked, now), clock)
        with self.changing() as journal:
            # A policy that an earlier release entered keeps that name, and so its alarm and sums.
            entered = filter(policy.has_fingerprint, journal.accounts.policies)
            fingerprint = min(entered, default=policy.fingerprint)
            self._expectations = replace(self._expectations, fingerprint=fingerprint)
            self._policies[fingerprint] = self._expectations
            self._warn_early(journal.pacer(fingerprint, now))

    def start(self, id: Any = None, seed: int | None = None) -> LedgerActor:
        """Begin an episode. With an `id` of your own that is already here, it is resumed."""
        seeds = _checked_seed(seed)
        key = None if id is None else checked_id(id)
        if id is None:
            with suppress(IndexError):
                key = self._unanswered[os.getpid()].pop()
        try:
            with self.changing() as journal:
                episode = journal.find(key) if key else None
                if not episode:
                    key = key or new_id(journal.accounts.started + 1)
                    episode = self._begin(journal, key, seeds)
                elif self._can_take_over(episode):
                    episode = self._taken_over(journal, episode)
        except Unavailable:
            if key and id is None:
                self._unanswered[os.getpid()].append(key)
            raise
        return LedgerActor(self, self.policy, self._free, episode)

    def resume(self, id: Any) -> LedgerActor:
        """The actor of an episode that any process began, ready for its next step."""
        with self.reading() as journal:
            episode = journal.episode(checked_id(id))
        if self._can_take_over(episode):
            return self.start(id)
        actor = LedgerActor(self, self.policy, self._free, episode)
        actor.check_policy()
        return actor

    def _can_take_over(self, episode: Episode) -> bool:
        """Whether another policy started it, and nothing has come of it yet."""
        is_untouched = not episode.steps and episode.cost is None
        return is_untouched and not self.policy.has_fingerprint(episode.plan.policy)

    def _taken_over(self, journal: Journal, old: Episode) -> Episode:
        journal.add_policy(self._expectations)
        pacer = journal.pacer(self._expectations.fingerprint, self.now())
        new = old._replace(plan=pacer.plan(self.explore, old.plan.seed))
        journal.change(old, new, pacer.now)
        return new

    def _begin(self, journal: Journal, key: str, seeds: list[int]) -> Episode:
        accounts = journal.accounts
        task = self._expectations.task
        journal.add_policy(self._expectations)
        pacer = journal.pacer(self._expectations.fingerprint, self.now())
        if task.is_priced and not pacer.can_pay(least_price(task) * (task.horizon or 0)):
            raise Exhausted(
                f"The total of {self.terms.shown('total')} cannot pay for another episode, "
                "even of the cheapest actions. Go on in a new ledger."
            )
        seeds = seeds or [*(self._seed or [accounts.token]), accounts.started]
        plan = pacer.plan(self.explore, seeds)
        if not accounts.started % CHECKED_EVERY:
            self._warn_early(pacer)
        episode = Episode(key, accounts.started + 1, pacer.now, plan, [False] * task.cost_count)
        journal.add(episode)
        return episode

    def _opened(self, store: Store, asked: dict[str, Any], now: float) -> Terms:
        with store.transaction(writes=True) as work:
            work.lock_creation()
            if terms := stored_terms(work):
                check_agrees(terms, asked, store.shown)
                self._check_can_promise(terms.hard)
                return terms
            terms = new_terms(asked, now)
            work.make_tables()
            by_cost = [Account() for _ in terms.total]
            accounts = Accounts(by_cost, secrets.randbits(62), self.policy.fingerprint)
            accounts.opened = now
            Journal(work, terms, accounts, {}).add_policy(self._expectations)
            work.rows("create", version=VERSION, terms=to_json(terms), accounts=as_text(accounts))
        return terms

    def _check_can_promise(self, hard: bool) -> None:
        task = self._expectations.task
        if task.is_priced and (task.least_price or 0) > 0 and not task.horizon:
            raise InputError("No action is free, so a ledger needs the policy to have env.horizon.")
        if not hard or task.is_priced:
            return
        if not task.max_cost:
            raise InputError(
                "hard=True reserves the most that an episode can cost, and this policy does not "
                "know it. Fit it with env.max_cost."
            )
        if not self._expectations.can_sit_out:
            raise InputError(
                "hard=True needs an action that never costs anything, and this policy knows of "
                "none. If there is one, name it with free_action=."
            )

    def _warn_early(self, pacer: Pacer) -> None:
        if not self._warned and (messages := shortfalls(pacer)):
            self._warned = True
            logging.getLogger("rl").warning("%s", messages[0])


def _checked_seed(seed: Any) -> list[int]:
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"A seed is a whole number of at least 0, not {seed!r}.")
    return [] if seed is None else [int(seed)]

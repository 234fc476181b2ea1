"""A ledger's records within one transaction, with the accounts kept in step with them."""

import json
from pathlib import Path

from rl.data.files import from_json, to_json
from rl.deploy.ledger.accounts import Accounts
from rl.deploy.ledger.alarm import bets_on, look_of, sounded_after
from rl.deploy.ledger.episodes import Episode, as_text
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.pacing import Pacer
from rl.deploy.ledger.postings import Posting, posting_of
from rl.deploy.ledger.stores.store import Transaction
from rl.deploy.ledger.terms import Terms
from rl.errors import InputError


class Journal:
    """`policies` is a cache that outlasts it. Any that the accounts name are added to that."""

    def __init__(
        self,
        work: Transaction,
        terms: Terms,
        accounts: Accounts,
        policies: dict[str, Expectations],
    ) -> None:
        self.work = work
        self.terms = terms
        self.accounts = accounts
        self.policies = policies
        for fingerprint in accounts.policies - policies.keys():
            (row,) = work.rows("pacer", of_policy=fingerprint)
            policies[fingerprint] = from_json(Expectations, row.pacer, Path(work.place))

    def pacer(self, policy: str, now: float) -> Pacer:
        return Pacer(self.terms, self.accounts, self.policies, policy, now)

    def find(self, key: str) -> Episode | None:
        rows = self.work.rows("episode", of_id=key)
        return Episode.from_row(rows[0]) if rows else None

    def episode(self, key: str) -> Episode:
        if episode := self.find(key):
            return episode
        raise InputError(
            f"The ledger in {self.work.place} has no episode {key!r}. Give the id of an actor "
            "that this ledger started."
        )

    def episodes(self) -> list[Episode]:
        """All of them, in the order of starting."""
        return list(map(Episode.from_row, self.work.rows("episodes")))

    def posting(self, episode: Episode) -> Posting:
        policy = self.policies[episode.plan.policy]
        return posting_of(episode, policy.task, self.terms, policy.certificate.gamma_c)

    def add_policy(self, policy: Expectations) -> None:
        if policy.fingerprint not in self.accounts.policies:
            self.work.rows("add pacer", policy=policy.fingerprint, pacer=to_json(policy))
            self.accounts.add_policy(policy.fingerprint)

    def add(self, episode: Episode) -> None:
        """Store an episode that has just started."""
        keys = {"id": episode.id, "number": episode.number, "started": episode.started}
        self.work.rows("add episode", **keys, **episode.columns())
        self.accounts.begin(episode, self.terms.until)
        self.accounts.post(episode, self.posting(episode))

    def change(self, old: Episode, new: Episode, now: float) -> None:
        """Store what has become of an episode."""
        self.work.rows("set episode", of_id=new.id, **new.columns())
        before = self.posting(old)
        after = self.posting(new)
        self.accounts.post(old, before, -1)
        self.accounts.post(new, after)
        self.accounts.changed = now
        bets = [b - a for a, b in zip(bets_on(old, before), bets_on(new, after), strict=True)]
        if any(bets):
            self._add_bets(new.plan.policy, look_of(new.number), bets)

    def alarm_after(self, policy: str) -> int | None:
        """How many episodes had started when a policy's costs first contradicted its bounds."""
        rows = self.work.rows("looks", of_policy=policy)
        bets = {row.look: json.loads(row.bets) for row in rows}
        after = sounded_after(bets, self.accounts.last_acted, self.terms.episodes)
        return after and min(after, self.accounts.started)

    def _add_bets(self, policy: str, look: int, bets: list[int]) -> None:
        if not (rows := self.work.rows("look", of_policy=policy, of_look=look)):
            self.work.rows("add look", policy=policy, look=look, bets=as_text(bets))
            return
        sums = [old + new for old, new in zip(json.loads(rows[0].bets), bets, strict=True)]
        self.work.rows("set look", of_policy=policy, of_look=look, bets=as_text(sums))

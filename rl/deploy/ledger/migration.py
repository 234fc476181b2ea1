"""From a ledger of version 1. Its episodes are rewritten, and its accounts follow by replay."""

import json
from collections import defaultdict
from typing import Any

from rl.deploy.ledger.accounts import Account, Accounts, Sums, add_to
from rl.deploy.ledger.alarm import bets_on, look_of
from rl.deploy.ledger.amounts import in_units
from rl.deploy.ledger.episodes import Episode, Plan, as_text
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.ids import canonical
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.stores.store import Transaction
from rl.deploy.ledger.terms import Terms

USUAL_DOUBT = 0.1  # of an episode's expected cost, as a share; version 1 did not keep it


def migrated(
    work: Transaction, terms: Terms, stored: str, policies: dict[str, Expectations]
) -> Accounts:
    """`stored` is the text of the old accounts."""
    work.make_tables()
    old = json.loads(stored)
    accounts = Accounts([Account() for _ in terms.total], old["token"], old["policy"])
    for fingerprint in old["records"]:
        accounts.add_policy(fingerprint)
    journal = Journal(work, terms, accounts, policies)
    prices = defaultdict[str, list[float]](list)
    for step in work.rows("steps"):
        prices[step.id].append(step.price or 0.0)
    looks = defaultdict[str, Sums](dict)
    for row in work.rows("episodes"):
        episode = _episode(row, prices[row.id], policies)
        work.rows("set episode", of_id=episode.id, **episode.columns())
        key = canonical(episode.id)
        if key != episode.id and not work.rows("episode", of_id=key):
            work.rows("rename episode", of_id=episode.id, id=key)
            work.rows("rename steps", of_id=episode.id, id=key)
        posting = journal.posting(episode)
        accounts.begin(episode, terms.until)
        accounts.post(episode, posting)
        add_to(looks[episode.plan.policy], str(look_of(episode.number)), bets_on(episode, posting))
    for policy, sums in looks.items():
        for look, bets in sums.items():
            work.rows("add look", policy=policy, look=int(look), bets=as_text(bets))
    return accounts


def _episode(row: Any, prices: list[float], policies: dict[str, Expectations]) -> Episode:
    old = json.loads(row.episode)
    costs = len(old["budget"])
    plan = Plan(
        policy=old["policy"],
        budget=old["budget"],
        expected=old["expected"],
        doubt=[USUAL_DOUBT * each for each in old["expected"]],
        barred=[old["sits_out"]] * costs,
        seed=old["seed"],
        explore=old["explore"],
        is_tested=old["is_tested"],
        is_priced=old["is_priced"],
    )
    discount = policies[plan.policy].certificate.gamma_c
    return Episode(
        row.id,
        row.number,
        row.started,
        plan,
        exposed=[bool(old["steps"]) and not old["sits_out"]] * costs,
        steps=old["steps"],
        charged=sum(map(in_units, prices)),
        discounted=sum(price * discount**step for step, price in enumerate(prices)),
        actor=row.actor,
        cost=row.cost and json.loads(row.cost),
        reward=row.reward and json.loads(row.reward),
    )

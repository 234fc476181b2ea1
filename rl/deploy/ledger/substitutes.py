"""The action that is taken in place of one that a total has no room for."""

from typing import Any, NamedTuple

import numpy as np

from rl.data.answers import reader_for, space_in_words
from rl.deploy.ledger.amounts import in_units
from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.pacing import Pacer
from rl.deploy.ledger.policies import LedgerPolicy
from rl.deploy.ledger.postings import least_price
from rl.errors import InputError
from rl.types import Array


class Exhausted(InputError):
    """What is left of a total cannot pay for any allowed action."""


class FreeActions(NamedTuple):
    """The actions that are known to cost nothing, as learners number them."""

    of_all: Array  # of every cost, the best first
    by_cost: Array  # [costs, actions] flags; all false for continuous actions

    @classmethod
    def of(cls, policy: LedgerPolicy, given: Any) -> "FreeActions":
        """`given` is the user's `free_action`, or None."""
        task = policy.family.task
        of_all = np.array(policy.certificate.free_actions, int)
        if given is not None:
            if (number := reader_for(task.actions)(given)) is None:
                raise InputError(
                    f"free_action is {given!r}, and the actions are {space_in_words(task.actions)}."
                )
            of_all = np.array([number])
        by_cost = np.zeros((task.cost_count, len(task.actions)), bool)
        if not task.actions.continuous:
            by_cost[:, of_all] = True
            if seen := policy.certificate.costs_seen:
                for flags, actions in zip(by_cost, seen.free_actions, strict=True):
                    flags[list(actions)] = True
        return cls(of_all, by_cost)

    def substitutes(self, barred: list[bool], allowed: Array) -> Array:
        """For each discrete action, itself if it has none of the barred costs, or a free one."""
        free = self.of_all[allowed[self.of_all]]
        is_safe = self.by_cost[barred].all(axis=0) & allowed
        if not (len(free) or is_safe.any()):
            raise Exhausted("The total is used up, and no free action is allowed here.")
        if all(barred) and len(free):
            return np.full(len(allowed), free[0])
        return np.where(
            is_safe, np.arange(len(allowed)), free[0] if len(free) else is_safe.argmax()
        )


def affordable(pacer: Pacer, episode: Episode, prices: Array, allowed: Array) -> Array:
    """For each action, itself if the total can pay its price, or else the cheapest allowed."""
    task = pacer.expectations.task
    accounts = pacer.accounts
    least = least_price(task)
    horizon = task.horizon or 0
    # An episode's first step reserves the least price of its others, and each of those frees one.
    reserving = -least if episode.steps else least * (horizon - 1)
    later = 0
    if least:
        waiting = accounts.started - max(accounts.last_acted, episode.number)
        later = least * horizon * (round(pacer.to_come or 0) + waiting)
    cheapest = int(np.where(allowed, prices, np.inf).argmin())
    if not pacer.can_pay(reserving + in_units(float(prices[cheapest]))):
        raise Exhausted(
            f"The total of {pacer.terms.shown('total')} cannot pay for any action that is "
            "allowed here."
        )
    within = [
        price <= prices[cheapest] or pacer.can_pay(reserving + later + in_units(price))
        for price in prices.tolist()
    ]
    return np.where(within, np.arange(len(prices)), cheapest)

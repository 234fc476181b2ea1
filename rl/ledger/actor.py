"""An actor whose every decision is stored before it is returned, and paid for if it has a price."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rl.data.columns import named_columns, numbers_in
from rl.data.words import MISSING, folded
from rl.errors import InputError
from rl.ledger.accounts import Accounts, Episode, as_text
from rl.ledger.books import Books
from rl.ledger.pacing import Pacer, fits
from rl.policy.actor import Actor
from rl.policy.budgets import as_given
from rl.policy.explanation import Decision
from rl.policy.policy import Policy
from rl.types import Array


class Exhausted(InputError):
    """Prices are known, and what is left cannot pay for any allowed action."""


class Proposal(NamedTuple):
    """A step, before the ledger has seen whether it can be paid for."""

    observation: str  # as it is stored
    action: Array  # a batch of one
    probabilities: Array  # this and the next two are for every action
    allowed: Array
    prices: Array | None
    state: str | None  # the actor's, after it


class LedgerActor:
    """One episode of a ledger. `id` names it to `record` and `resume`."""

    def __init__(
        self,
        books: Books,
        policy: Policy,
        pacer: Pacer,
        free: Array,
        id: str,
        episode: Episode,
        state: str | None,
    ) -> None:
        self.id, self._books, self._policy, self._pacer = id, books, policy, pacer
        self._task, self._free, self._episode, self._state = pacer.task, free, episode, state
        self._actor: Actor | None = None
        self._replaced: Any = None  # the latest action, if it was not the policy's own

    @property
    def budget(self) -> Any:
        return as_given(self._episode.budget, self._task.costs)

    def act(self, observation: Any, mask: ArrayLike | None = None, *, cost: Any = None) -> Any:
        """As a policy's own actor does. If it raises, the episode is where it was."""
        actor, self._actor = self._inner(), None
        actor.act(observation, mask, cost=cost)
        decision, actions = actor.last_decision, self._task.actions
        assert decision
        proposal = Proposal(
            self._logged(observation, decision),
            *self._wanted(observation, decision),
            decision.seen.allowed[0],
            self._prices(observation),
            None if self._task.one_step else actor.save(),
        )
        taken, self._actor = self.commit(proposal), actor
        is_own = np.array_equal(taken, decision.action)
        self._replaced = None if is_own else actions.decode(taken).tolist()[0]
        return actions.each(taken)[0]

    def commit(self, proposal: Proposal) -> Array:
        """Store a step, and return the action that is taken, as a batch of one."""
        seen, taken, probabilities, allowed, prices, state = proposal
        actions, horizon, price = self._task.actions, self._task.horizon, None
        with self._books.changing() as (work, accounts):
            episode, _, paid, _ = self._books.entry(work, self.id)
            if self._task.one_step and episode.steps:
                (first,) = work.rows("steps of", of_id=self.id)
                if first.observation == seen:  # a service that tries a request again
                    return self._number_of(json.loads(first.action))
            self._check_may_act(episode, paid is not None)
            if prices is not None:
                instead = self._affordable(accounts, episode, prices, allowed)
                taken, probabilities = (
                    instead[taken],
                    np.bincount(instead, probabilities, len(prices)),
                )
                price = float(prices[taken[0]])
                accounts.charge(episode, price, self._pacer.least_charge / (horizon or 1))
            step = {"step": episode.steps, "observation": seen, "price": price}
            propensity = None if actions.continuous else min(1.0, float(probabilities[taken[0]]))
            action = as_text(actions.decode(taken).tolist()[0])
            work.rows("add step", id=self.id, action=action, propensity=propensity, **step)
            episode.steps += 1
            if episode.is_priced and episode.steps == horizon:
                is_plain = self._pacer.certificate.gamma_c == 1
                accounts.settle(episode, episode.counted, episode.counted if is_plain else None)
            work.rows("set actor", of_id=self.id, episode=as_text(episode), actor=state)
        self._episode, self._state = episode, state
        return taken

    def explain(self) -> Any:
        """As a policy's own actor does. `taken_instead` is any action that the ledger put first."""
        return self._inner().explain() | {"id": self.id, "taken_instead": self._replaced}

    def set_budget(self, budget: Any) -> None:
        raise InputError("A ledger sets each episode's budget. For your own, use policy.start.")

    def save(self) -> str:
        """The id, since the ledger holds the rest. `ledger.resume` takes it."""
        return self.id

    def _inner(self) -> Actor:
        if not self._actor:
            seed: Any = self._episode.seed
            self._actor = (
                self._policy.restore(self._state)
                if self._state
                else self._policy.start(self.budget, seed)
            )
        return self._actor

    def _check_may_act(self, stored: Episode, is_recorded: bool) -> None:
        if is_recorded or stored.steps == self._task.horizon:
            raise InputError(f"Episode {self.id!r} is over. Start another with ledger.start().")
        if stored.steps != self._episode.steps:
            raise InputError(
                f"Episode {self.id!r} has gone on elsewhere. Get its actor with ledger.resume(id)."
            )

    def _wanted(self, observation: Any, decision: Decision) -> tuple[Array, Array]:
        """The action before any price is counted, and every action's probability.

        That is over the ledger's exploring and, at the first step, over the dial's lottery.
        """
        episode, actions, (allowed,) = self._episode, self._task.actions, decision.seen.allowed
        each, step = np.zeros(len(actions)), episode.steps
        if episode.sits_out:
            if not len(
                free := self._free if actions.continuous else self._free[allowed[self._free]]
            ):
                raise Exhausted("The total is used up, and no free action is allowed here.")
            return free[:1], each + 1
        rng, steps = (
            np.random.default_rng([*episode.seed, 2, step]),
            self._pacer.exploring_steps(episode),
        )
        explores = step < len(steps) and steps[step]
        wanted = actions.at_random(allowed[None], rng) if explores else decision.action
        if actions.continuous:
            return wanted, each
        lottery, family = (
            self._policy.certificate.lottery(tuple(episode.budget)),
            self._policy.family,
        )
        others = [(m.setting, p) for m, p in lottery if family.knobs[m.setting] != decision.knob[0]]
        if others and not step:
            now = decision.seen._replace(observations=[observation])
            settings, shares = zip(*others, strict=True)
            np.add.at(each, family.actions_at(now, settings)[:, 0], shares)
        each[decision.action[0]] += 1 - each.sum()
        chance = self._pacer.step_probability(episode) * (step < len(steps))
        return wanted, (1 - chance) * each + chance * allowed / allowed.sum()

    def _prices(self, observation: Any) -> Array | None:
        def numbers(name: str) -> Array:
            return numbers_in(self._cells(observation)[folded(name)], name, None, None)

        return self._task.prices_in(numbers).ravel() if self._episode.is_priced else None

    def _affordable(
        self, accounts: Accounts, episode: Episode, prices: Array, allowed: Array
    ) -> Array:
        """For each action, itself if the total can pay for it, or else the cheapest allowed."""
        (account,), (total,), least = (
            accounts.by_cost,
            self._books.terms.total,
            self._pacer.least_charge,
        )
        own = min(episode.reserved[0], least / (self._task.horizon or 1))
        used = account.spent + account.reserved - own
        later = least * (self._books.to_come(accounts, self._books.clock()) or 0)
        cheapest = int(np.where(allowed, prices, np.inf).argmin())
        if prices[cheapest] > own and not fits(used, float(prices[cheapest]), total):
            raise Exhausted(
                f"The total of {total:g} cannot pay for any action that is allowed here."
            )
        within = [
            price <= prices[cheapest] or fits(used + later, price, total)
            for price in prices.tolist()
        ]
        return np.where(within, np.arange(len(prices)), cheapest)

    def _cells(self, observation: Any) -> dict[str, Array]:
        names, key = self._task.layout.names, self._task.unit_key
        has_unit = key and isinstance(observation, Mapping) and key in observation
        cells = named_columns([observation], [*names, key] if key and has_unit else names, 1)
        return {folded(name): each for name, each in cells.items()}

    def _logged(self, observation: Any, decision: Decision) -> str:
        """A table's cells as they were given, and else the row that the policy saw."""
        layout, (row,) = self._task.layout, decision.seen.rows
        if layout.names:
            return str(
                as_text([_plain(each.tolist()[0]) for each in self._cells(observation).values()])
            )
        row = np.delete(row, layout.measured) if len(row) > layout.width else row
        return str(as_text(None if layout.images else row.tolist()))

    def _number_of(self, value: Any) -> Array:
        actions = self._task.actions
        return (
            np.array([actions.values.index(value)])
            if actions.values
            else actions.encode(np.array([value]))
        )


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if not isinstance(cell, str) and folded(cell) in MISSING:
        return None
    if hasattr(cell, "total_seconds"):
        return cell.total_seconds()
    return cell if isinstance(cell, str | int | float) else str(cell)

"""An actor whose every decision is stored before it is returned, and paid for if it has a price."""

import json
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rl.data.columns import named_columns, numbers_in
from rl.deploy.actor import Actor
from rl.deploy.budgets import as_given
from rl.deploy.explanation import Decision
from rl.deploy.ledger.amounts import in_units
from rl.deploy.ledger.books import Books
from rl.deploy.ledger.episodes import Episode, as_text
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.pacing import exploring_steps, step_probability
from rl.deploy.ledger.policies import LedgerPolicy
from rl.deploy.ledger.stored_inputs import stored_input
from rl.deploy.ledger.stores.store import Unavailable
from rl.deploy.ledger.substitutes import FreeActions, affordable
from rl.errors import InputError
from rl.types import Array


class Proposal(NamedTuple):
    """A step, before the ledger has seen whether there is room for it."""

    observation: str  # as it is stored
    action: Array  # a batch of one
    probabilities: Array  # this and the next two are for every action
    allowed: Array
    prices: Array | None
    state: str | None  # the actor's, after it


class LedgerActor:
    """One episode of a ledger. `id` names it to `record` and `resume`."""

    def __init__(
        self, books: Books, policy: LedgerPolicy, free: FreeActions, episode: Episode
    ) -> None:
        self.id = episode.id
        self._books = books
        self._policy = policy
        self._task = policy.family.task
        self._free = free
        self._episode = episode  # as it was last seen in the store
        self._step = episode.steps  # the one that `act` takes next
        self._is_unanswered = False  # that step may have been stored, though its call raised
        self._actor: Actor | None = None
        self._latest: dict[str, Any] = {}  # what `explain` adds about the latest step

    @property
    def budget(self) -> Any:
        return as_given(self._episode.plan.budget, self._task.costs)

    def act(
        self,
        observation: Any,
        mask: ArrayLike | None = None,
        *,
        cost: Any = None,
        info: Any = None,
        env: Any = None,
        step: int | None = None,
    ) -> Any:
        """As a policy's own actor does. If it raises, the same call can be made again.

        `step` counts from 0. One that is asked for again gets the same answer, and is charged once.
        """
        if step is not None and self._checked_step(step) != self._episode.steps:
            with self._books.reading() as journal:
                self._see(journal.episode(self.id))
                if step < self._episode.steps:
                    return self._task.actions.each(self._repeat(journal, step))[0]
            if step > self._episode.steps:
                raise InputError(
                    f"Episode {self.id!r} is at step {self._episode.steps}, and not {step}. "
                    "Steps count from 0."
                )
        if step is not None:
            self._step = int(step)
        if not self._task.one_step:
            self._check_may_act(self._episode)
        actor = self._inner()
        self._actor = None  # if anything below raises, it is restored from the stored state
        actor.act(observation, mask, cost=cost, info=info, env=env)
        decision = actor.last_decision
        assert decision
        is_last = self._step + 1 >= (self._task.horizon or np.inf)
        proposal = Proposal(
            stored_input(self._task, observation, decision.seen.rows[0]),
            *self._wanted(observation, decision),
            decision.seen.allowed[0],
            self._prices(observation),
            None if is_last else actor.save(),
        )
        taken = self.commit(proposal, is_named=step is not None)
        if not self._latest:
            self._actor = actor
            if not np.array_equal(taken, decision.action):
                self._latest = {"taken_instead": self._task.actions.decode(taken).tolist()[0]}
        return self._task.actions.each(taken)[0]

    def commit(self, proposal: Proposal, is_named: bool = False) -> Array:
        """Store a step, and return the action that is taken, as a batch of one."""
        try:
            with self._books.changing() as journal:
                old = journal.episode(self.id)
                step = 0 if self._task.one_step and not is_named else self._step
                if step < old.steps and (is_named or self._is_retry(journal, step, proposal)):
                    self._see(old)
                    return self._repeat(journal, step)
                self._check_may_act(old)
                new, taken = self._take(journal, old, proposal)
        except Unavailable:
            self._is_unanswered = True
            raise
        self._episode = new
        self._step = new.steps
        self._is_unanswered = False
        self._latest = {}
        return taken

    def explain(self) -> Any:
        """As a policy's own actor does. `taken_instead` is any action that the ledger put first."""
        return self._inner().explain() | {"id": self.id, "taken_instead": None} | self._latest

    def set_budget(self, budget: Any) -> None:
        raise InputError("A ledger sets each episode's budget. For your own, use policy.start.")

    def save(self) -> str:
        """The id, since the ledger holds the rest. `ledger.resume` takes it."""
        return self.id

    def check_policy(self) -> None:
        """Another policy's episode can repeat its steps, and take no new one."""
        if not self._policy.has_fingerprint(self._episode.plan.policy):
            raise InputError(f"Another policy began episode {self.id!r}. Finish it with that one.")

    def _take(self, journal: Journal, old: Episode, proposal: Proposal) -> tuple[Episode, Array]:
        actions = self._task.actions
        pacer = journal.pacer(old.plan.policy, self._books.now())
        plan = old.plan
        if not old.steps and (pacer.is_hard or old.number < pacer.accounts.started):
            # Others may have used up the room since it started.
            plan = plan.barring(pacer.without_waiting().barred())
        taken = proposal.action
        propensity = None
        exposed = [not all(plan.barred)] * len(plan.barred)
        if actions.continuous:
            taken = self._free.of_all[:1] if all(plan.barred) else taken
        else:
            instead = np.arange(len(actions))
            if any(plan.barred):
                instead = self._free.substitutes(plan.barred, proposal.allowed)
            if proposal.prices is not None:
                instead = affordable(pacer, old, proposal.prices, proposal.allowed)[instead]
            taken = instead[taken]
            propensity = min(1.0, float(proposal.probabilities[instead == taken].sum()))
            exposed = (~self._free.by_cost[:, taken[0]]).tolist()
        price = None if proposal.prices is None else float(proposal.prices[taken[0]])
        journal.work.rows(
            "add step",
            id=self.id,
            step=old.steps,
            observation=proposal.observation,
            action=as_text(actions.decode(taken).tolist()[0]),
            propensity=propensity,
            price=price,
        )
        discount = self._policy.certificate.gamma_c**old.steps
        new = old._replace(
            plan=plan,
            exposed=[was or now for was, now in zip(old.exposed, exposed, strict=True)],
            steps=old.steps + 1,
            charged=old.charged + in_units(price or 0.0),
            discounted=old.discounted + discount * (price or 0.0),
            actor=proposal.state,
        )
        journal.change(old, new, pacer.now)
        return new, taken

    def _is_retry(self, journal: Journal, step: int, proposal: Proposal) -> bool:
        if not (self._task.one_step or self._is_unanswered):
            return False
        (stored,) = journal.work.rows("step", of_id=self.id, of_step=step)
        return bool(stored.observation == proposal.observation)

    def _repeat(self, journal: Journal, step: int) -> Array:
        """The action of a stored step, as a batch of one."""
        (stored,) = journal.work.rows("step", of_id=self.id, of_step=int(step))
        value = json.loads(stored.action)
        actions = self._task.actions
        if actions.values and value not in actions.values:
            self.check_policy()
        self._step = int(step) + 1
        self._is_unanswered = False
        self._latest = {"step": int(step), "action": value}
        if actions.values:
            return np.array([actions.values.index(value)])
        return actions.encode(np.array([value]))

    def _see(self, episode: Episode) -> None:
        self._episode = episode
        self._actor = None

    def _inner(self) -> Actor:
        if not self._actor:
            seed: Any = self._episode.plan.seed
            state = self._episode.actor
            self._actor = (
                self._policy.restore(state) if state else self._policy.start(self.budget, seed)
            )
        return self._actor

    def _checked_step(self, step: Any) -> int:
        if isinstance(step, bool) or not isinstance(step, Integral) or int(step) < 0:
            raise InputError(f"step is a whole number, counted from 0, not {step!r:.80}.")
        return int(step)

    def _check_may_act(self, stored: Episode) -> None:
        if stored.cost is not None or stored.steps == self._task.horizon:
            raise InputError(f"Episode {self.id!r} is over. Start another with ledger.start().")
        self.check_policy()
        if stored.steps != self._step or not self._policy.has_fingerprint(stored.plan.policy):
            raise InputError(
                f"Episode {self.id!r} has gone on elsewhere. Get its actor with ledger.resume(id)."
            )

    def _wanted(self, observation: Any, decision: Decision) -> tuple[Array, Array]:
        """The action before any total is consulted, and every action's probability.

        That is over the ledger's exploring and, at the first step, over the dial's lottery.
        """
        plan = self._episode.plan
        actions = self._task.actions
        family = self._policy.family
        (allowed,) = decision.seen.allowed
        step = self._episode.steps
        is_random = exploring_steps(plan, self._task.horizon)
        wanted = decision.action
        if step < len(is_random) and is_random[step]:
            wanted = actions.at_random(allowed[None], np.random.default_rng([*plan.seed, 2, step]))
        on_dial = np.zeros(len(actions))
        if actions.continuous:
            return wanted, on_dial
        lottery = [] if step else self._policy.certificate.lottery(tuple(plan.budget))
        others = [(m.setting, p) for m, p in lottery if family.knobs[m.setting] != decision.knob[0]]
        if others:
            now = decision.seen._replace(observations=[observation])
            settings, shares = zip(*others, strict=True)
            np.add.at(on_dial, family.actions_at(now, settings)[:, 0], shares)
        on_dial[decision.action[0]] += 1 - on_dial.sum()
        chance = step_probability(plan, self._task.horizon) if step < len(is_random) else 0
        return wanted, (1 - chance) * on_dial + chance * allowed / allowed.sum()

    def _prices(self, observation: Any) -> Array | None:
        def numbers(name: str) -> Array:
            columns = named_columns([observation], self._task.layout.names, 1)
            (cells,) = named_columns(columns, [name], 1).values()
            return numbers_in(cells, name, None, None)

        return self._task.prices_in(numbers).ravel() if self._episode.plan.is_priced else None

"""A player is a policy in the middle of a batch of episodes, which are all at the same step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from rl.data.actions import Actions, random_actions
from rl.data.costs import Costs
from rl.data.extras import ENV, Extras
from rl.data.stepping import left_in_place
from rl.families.base import Family, Situation
from rl.families.predictions import knob_for, predicts_cost
from rl.families.totals import reads_total
from rl.families.user_code import code_name, needs_of
from rl.types import Array

LONGEST_HOLD = 10.0  # the mean steps for which a `HoldingPlayer` keeps an action, at most


class Observer(Protocol):
    """Where the user's code finds what it reads of the running episodes. A simulator is one."""

    def observations(self) -> Sequence[Any] | None:
        """As the user has them, or None where rows are all."""

    def extras(self) -> Sequence[Extras] | None:
        """Each one's `info` and `env`, as far as there are such things."""


class Player(Protocol):
    def watch(self, observer: Observer) -> None:
        """Be told, before the first step, where the user's code would find its observations."""
        return

    def choose(self, rows: Array, allowed: Array) -> Array: ...

    def keep(self, running: Array, cost: Array) -> None:
        """Hear what each one's step cost, and forget the episodes that are over."""
        return


# Makes a player for so many episodes. Worker processes receive it, so it must be picklable.
Strategy = Callable[[int, np.random.Generator], Player]


class FamilyPlayer(Player):
    """Plays each episode under its knob. A pending `budget` becomes a knob at the next step."""

    def __init__(
        self, family: Family, rng: np.random.Generator, knob: Array, budget: Array | None = None
    ) -> None:
        self.family = family
        self.rng = rng
        self.knob = knob
        self.budget = budget
        self.step = 0
        self.last_knob = knob
        self.memory = family.blank_memory(len(knob))
        self.total = np.zeros(len(knob)) if reads_total(family) else None  # of the cost so far
        self._observer: Observer | None = None
        self._runs_user_code = code_name(family) is not None
        self.needs = needs_of(family)
        self.guards_env = ENV in self.needs  # against a rule that steps it

    def watch(self, observer: Observer) -> None:
        if self._runs_user_code:
            self._observer = observer

    def choose(self, rows: Array, allowed: Array) -> Array:
        observer = self._observer
        observations = observer.observations() if observer else None
        extras = observer.extras() if observer and self.needs else None
        now = Situation(rows, self.step, allowed, self.memory, observations, self.total, extras)
        if self.budget is not None and predicts_cost(self.family):
            self.knob = knob_for(self.family, now, self.budget, self.rng)
        self.budget = None
        self.last_knob = self.knob
        if self.guards_env and extras:
            with left_in_place([each[ENV] for each in extras if ENV in each]):
                actions, self.knob = self._act(now)
        else:
            actions, self.knob = self._act(now)
        self.step += 1
        return actions

    def keep(self, running: Array, cost: Array) -> None:
        self.knob = self.knob[running]
        self.memory = self.memory[running]
        if self.total is not None:
            self.total = (self.total + cost[:, 0])[running]

    def _act(self, now: Situation) -> tuple[Array, Array]:
        return self.family.act(now, self.knob, self.rng)


class ScriptedPlayer(Player):
    def __init__(
        self, script: Callable[[Array], Array], episodes: int, rng: np.random.Generator
    ) -> None:
        self._script = script

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._script(rows)


class RandomPlayer(Player):
    def __init__(
        self, episodes: int, rng: np.random.Generator, actions: Actions | None = None
    ) -> None:
        """`actions` is needed only where they are continuous."""
        self._rng, self._draw = rng, actions.at_random if actions else random_actions

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._draw(allowed, self._rng)


class HoldingPlayer(Player):
    """Random actions, each held for a while, which reach states that fresh draws cancel out of."""

    def __init__(self, actions: Actions, episodes: int, rng: np.random.Generator) -> None:
        self._actions = actions
        self._rng = rng
        self._chance_of_change = LONGEST_HOLD ** -rng.random(episodes)
        self._held: Array | None = None

    def choose(self, rows: Array, allowed: Array) -> Array:
        chosen = self._actions.at_random(allowed, self._rng)
        if self._held is not None:
            holds = self._rng.random(len(rows)) > self._chance_of_change
            if not self._actions.continuous:
                holds &= allowed[np.arange(len(rows)), self._held]
            chosen[holds] = self._held[holds]
        self._held = chosen
        return chosen

    def keep(self, running: Array, cost: Array) -> None:
        assert self._held is not None
        self._held = self._held[running]
        self._chance_of_change = self._chance_of_change[running]


@dataclass
class NoisyPlayer(Player):
    """Another player, except that each action is a random one with probability ε."""

    strategy: Strategy
    actions: Actions
    epsilon: float
    episodes: int
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._player = self.strategy(self.episodes, self.rng)

    def watch(self, observer: Observer) -> None:
        self._player.watch(observer)

    def choose(self, rows: Array, allowed: Array) -> Array:
        chosen = self._player.choose(rows, allowed)
        if (explores := self.rng.random(len(rows)) < self.epsilon).any():
            chosen[explores] = self.actions.at_random(allowed[explores], self.rng)
        return chosen

    def keep(self, running: Array, cost: Array) -> None:
        self._player.keep(running, cost)


def actions_by_step(
    family: Family, rows: Array, step: Array, allowed: Array, settings: Sequence[int]
) -> Array:
    """[settings, rows]: each setting's action in rows that are at different steps."""
    order = np.argsort(step, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(step[order])) + 1)
    situations = (Situation(rows[at], int(step[at[0]]), allowed[at]) for at in groups)
    each = [family.actions_at(now, settings) for now in situations]
    return np.concatenate(each, axis=1)[:, np.argsort(order)]


def with_noise(strategy: Strategy, actions: Actions, epsilon: float) -> Strategy:
    return partial(NoisyPlayer, strategy, actions, epsilon)


def at_random(actions: Actions) -> Strategy:
    return partial(RandomPlayer, actions=actions)


def held_at_random(actions: Actions) -> Strategy:
    return partial(HoldingPlayer, actions)


def with_knobs(family: Family, knob: Array, rng: np.random.Generator) -> Player:
    family, knob = family.narrowed(knob)
    return FamilyPlayer(family, rng, knob)


def at_setting(family: Family, setting: int, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(family, np.full(episodes, family.knobs[setting]), rng)


def on_raw_dial(family: Family, budget: Costs, episodes: int, rng: np.random.Generator) -> Player:
    """A player that trusts the family's own cost estimate, as the published method does."""
    return FamilyPlayer(family, rng, np.empty(episodes), np.tile(budget, (episodes, 1)))


def at_any_setting(family: Family, episodes: int, rng: np.random.Generator) -> Player:
    """A player whose every episode has a setting drawn at random."""
    return with_knobs(family, rng.choice(family.knobs, episodes), rng)

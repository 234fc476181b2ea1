"""A player is a policy in the middle of a batch of episodes, which are all at the same step."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from rl.data.task import Actions, random_actions
from rl.policy.families.base import Family
from rl.policy.families.q_values import ValueFamily
from rl.policy.totals import with_total
from rl.types import Array


class Player(Protocol):
    def choose(self, rows: Array, allowed: Array) -> Array: ...

    def keep(self, running: Array, cost: Array) -> None:
        """Hear what each one's step cost, and forget the episodes that are over."""


# Makes a player for so many episodes. Worker processes receive it, so it must be picklable.
Strategy = Callable[[int, np.random.Generator], Player]


class FamilyPlayer:
    """Plays each episode under its knob. A pending `budget` becomes a knob at the next step."""

    def __init__(
        self, family: Family, rng: np.random.Generator, knob: Array, budget: Array | None = None
    ) -> None:
        self.family, self.rng, self.knob, self.budget = family, rng, knob, budget
        self.step, self.last_knob, self.memory = 0, knob, family.blank_memory(len(knob))
        self.total = np.zeros(len(knob)) if family.tracks_total else None  # of the cost so far

    def seen(self, rows: Array) -> Array:
        """The rows as the family takes them."""
        return rows if self.total is None else with_total(self.family.task.layout, rows, self.total)

    def choose(self, rows: Array, allowed: Array) -> Array:
        rows = self.seen(rows)
        if self.budget is not None and self.family.predicts_cost:
            self.knob = self.family.knob_for(rows, self.step, allowed, self.budget, self.rng)
        self.last_knob, self.budget = self.knob, None
        actions, self.knob = self._act(rows, allowed)
        self.step += 1
        return actions

    def keep(self, running: Array, cost: Array) -> None:
        self.knob, self.memory = self.knob[running], self.memory[running]
        if self.total is not None:
            self.total = (self.total + cost)[running]

    def _act(self, rows: Array, allowed: Array) -> tuple[Array, Array]:
        return self.family.act(rows, self.step, allowed, self.knob, self.memory, self.rng)


class ScriptedPlayer:
    def __init__(
        self, script: Callable[[Array], Array], episodes: int, rng: np.random.Generator
    ) -> None:
        self._script = script

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._script(rows)

    def keep(self, running: Array, cost: Array) -> None:
        pass


class RandomPlayer:
    def __init__(
        self, episodes: int, rng: np.random.Generator, actions: Actions | None = None
    ) -> None:
        """`actions` is needed only where they are continuous."""
        self._rng, self._draw = rng, actions.at_random if actions else random_actions

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._draw(allowed, self._rng)

    def keep(self, running: Array, cost: Array) -> None:
        pass


class NoisyPlayer:
    """Another player, except that each action is a random one with probability ε."""

    def __init__(
        self,
        strategy: Strategy,
        actions: Actions,
        epsilon: float,
        episodes: int,
        rng: np.random.Generator,
    ) -> None:
        self._player, self._rng = strategy(episodes, rng), rng
        self._actions, self._epsilon = actions, epsilon

    def choose(self, rows: Array, allowed: Array) -> Array:
        chosen = self._player.choose(rows, allowed)
        if (explores := self._rng.random(len(rows)) < self._epsilon).any():
            chosen[explores] = self._actions.at_random(allowed[explores], self._rng)
        return chosen

    def keep(self, running: Array, cost: Array) -> None:
        self._player.keep(running, cost)


def with_noise(strategy: Strategy, actions: Actions, epsilon: float) -> Strategy:
    return partial(NoisyPlayer, strategy, actions, epsilon)


def at_random(actions: Actions) -> Strategy:
    return partial(RandomPlayer, actions=actions)


def with_knobs(family: Family, knob: Array, rng: np.random.Generator) -> Player:
    family, knob = family.narrowed(knob)
    return FamilyPlayer(family, rng, knob)


def at_setting(family: Family, setting: int, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(family, np.full(episodes, family.knobs[setting]), rng)


def on_raw_dial(
    family: ValueFamily, budget: float, episodes: int, rng: np.random.Generator
) -> Player:
    """Trusts the network's own cost estimate, as the published method does."""
    return FamilyPlayer(family, rng, np.empty(episodes), np.full(episodes, budget))

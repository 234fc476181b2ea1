"""Players choose actions for a batch of episodes that are all at the same step."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from rl.data.task import Actions, random_actions
from rl.kinds import Array
from rl.policy.families import ValueFamily
from rl.policy.team import Family, Team


class Player(Protocol):
    def choose(self, rows: Array, allowed: Array) -> Array: ...

    def keep(self, running: Array) -> None:
        """Forget the episodes that are over."""


# Makes a player for so many episodes. Worker processes receive it, so it must be picklable.
Strategy = Callable[[int, np.random.Generator], Player]


class FamilyPlayer:
    """Plays each episode's knob. A `budget` is turned into a knob at the next observation."""

    def __init__(
        self,
        family: ValueFamily,
        rng: np.random.Generator,
        knob: Array,
        budget: Array | None = None,
    ) -> None:
        self.family, self.rng, self.knob, self.budget = family, rng, knob, budget
        self.step, self.last_knob = 0, knob

    def choose(self, rows: Array, allowed: Array) -> Array:
        n = len(rows)
        q, allowed = self.family.look(rows, np.full(n, self.step), allowed)
        if self.budget is not None:
            self.knob = self.family.knob_for(q, allowed, self.budget, self.rng.random(n))
            self.budget = None
        self.last_knob = self.knob
        actions = self._decide(q, allowed)
        self.step += 1
        return actions

    def keep(self, running: Array) -> None:
        self.knob = self.knob[running]

    def _decide(self, q: Array, allowed: Array) -> Array:
        uniform = self.rng.random(len(q))
        actions, self.knob = self.family.decide(q, allowed, self.knob, self.step, uniform)
        return actions


class TeamPlayer:
    """Each episode's knob names the controller that plays all of it."""

    def __init__(self, team: Team, rng: np.random.Generator, knob: Array) -> None:
        self.team, self.rng, self.knob, self.step = team, rng, knob, 0
        self.budget: Array | None = None
        self.memory = team.blank_memory(len(knob))

    @property
    def last_knob(self) -> Array:
        return self.knob

    def choose(self, rows: Array, allowed: Array) -> Array:
        step, self.step = np.full(len(rows), self.step), self.step + 1
        return self.team.act(rows, step, allowed, self.knob, self.memory)

    def keep(self, running: Array) -> None:
        self.knob, self.memory = self.knob[running], self.memory[running]


class ScriptedPlayer:
    def __init__(
        self, script: Callable[[Array], Array], episodes: int, rng: np.random.Generator
    ) -> None:
        self._script = script

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._script(rows)

    def keep(self, running: Array) -> None:
        pass


class RandomPlayer:
    def __init__(
        self, episodes: int, rng: np.random.Generator, actions: Actions | None = None
    ) -> None:
        """It needs `actions` only where they are continuous."""
        self._rng, self._draw = rng, actions.at_random if actions else random_actions

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._draw(allowed, self._rng)

    def keep(self, running: Array) -> None:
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

    def keep(self, running: Array) -> None:
        self._player.keep(running)


def with_noise(strategy: Strategy, actions: Actions, epsilon: float) -> Strategy:
    return partial(NoisyPlayer, strategy, actions, epsilon)


def at_random(actions: Actions) -> Strategy:
    return partial(RandomPlayer, actions=actions)


def with_knobs(family: Family, knob: Array, rng: np.random.Generator) -> Player:
    if isinstance(family, Team):
        return TeamPlayer(family, rng, knob)
    family, knob = family.narrowed(knob)
    return FamilyPlayer(family, rng, knob)


def at_setting(family: Family, setting: int, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(family, np.full(episodes, family.knobs[setting]), rng)


def on_raw_dial(
    family: ValueFamily, budget: float, episodes: int, rng: np.random.Generator
) -> Player:
    """Trusts the network's own cost estimate, as the published method does."""
    return FamilyPlayer(family, rng, np.empty(episodes), np.full(episodes, budget))

"""Players choose actions for a batch of episodes that are all at the same step."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from rl.kinds import Array
from rl.policy.families import Family


class Player(Protocol):
    def choose(self, rows: Array, allowed: Array) -> Array: ...

    def keep(self, running: Array) -> None:
        """Forget the episodes that are over."""


# Makes a player for so many episodes. Worker processes receive it, so it must be picklable.
Strategy = Callable[[int, np.random.Generator], Player]


class FamilyPlayer:
    """Plays each episode's knob. A `budget` is turned into a knob at the next observation."""

    def __init__(
        self, family: Family, rng: np.random.Generator, knob: Array, budget: Array | None = None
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


class RandomPlayer:
    def __init__(self, episodes: int, rng: np.random.Generator) -> None:
        self._rng = rng

    def choose(self, rows: Array, allowed: Array) -> Array:
        return random_actions(allowed, self._rng)

    def keep(self, running: Array) -> None:
        pass


def random_actions(allowed: Array, rng: np.random.Generator) -> Array:
    return np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=1)


def with_knobs(family: Family, knob: Array, rng: np.random.Generator) -> Player:
    family, knob = family.narrowed(knob)
    return FamilyPlayer(family, rng, knob)


def at_setting(family: Family, setting: int, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(family, np.full(episodes, family.knobs[setting]), rng)


def on_raw_dial(family: Family, budget: float, episodes: int, rng: np.random.Generator) -> Player:
    """Trusts the network's own cost estimate, as the published method does."""
    return FamilyPlayer(family, rng, np.empty(episodes), np.full(episodes, budget))

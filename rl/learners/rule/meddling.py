"""Refusing a rule that changes its `env`, which other policies play in too.

The environment's state says whether to look. Only a replay without the rule says whether the
change matters, so a counter or a cache is left in peace.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from rl.data.object_graph import changed, moved, state_of
from rl.data.replays import Trace, is_same
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.rollouts.players import Player
from rl.rollouts.runner import Runner
from rl.types import Array

MOST_VALUES = 50_000  # over all the decisions that are watched, which then takes under a second


class Changes:
    """What a rule changes of its environment, in one episode."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._has_drawn = False  # from the environment's generators, which no replay would match
        self._values_seen = 0

    @contextmanager
    def watching(self, env: Any) -> Iterator[None]:
        """Note what this block changes, unless enough decisions have been watched."""
        if self._values_seen >= MOST_VALUES:
            yield
            return
        before = state_of({"env": env})
        yield
        after = state_of({"env": env})
        names = moved(before, after)
        self._names += names
        self._has_drawn |= len(changed(before, after)) > len(names)
        self._values_seen += len(after) + 1

    def check_harmless(self, episode: Transitions, runner: Runner, seed: int) -> None:
        """Refuse the rule if its actions alone, with the episode's seed, give another episode."""
        if not self._names or self._has_drawn:
            return
        strategy = partial(_Repeater, episode.action)
        replay = _trace_of(runner.play_here(strategy, 1, seed))
        if is_same(_trace_of(episode), replay):
            return
        if is_same(replay, _trace_of(runner.play_here(strategy, 1, seed))):  # so it was no luck
            raise InputError(
                f"The rule changes {self._names[0].strip()}, and the episode goes otherwise "
                "without that change. Other policies would meet it too, or be compared unfairly. "
                "Let the rule only read its environment and return an action, or let it change "
                "copy.deepcopy(env)."
            )


class _Repeater(Player):
    """It takes these actions in turn, as far as masks allow, and then keeps to the last."""

    def __init__(self, actions: Array, episodes: int, rng: np.random.Generator) -> None:
        self._actions = actions
        self._step = 0

    def choose(self, rows: Array, allowed: Array) -> Array:
        action = self._actions[[min(self._step, len(self._actions) - 1)]]
        self._step += 1
        is_masked = not allowed.all() and action.ndim == 1 and not allowed[0, action[0]]
        return allowed.argmax(axis=1) if is_masked else action


def _trace_of(episode: Transitions) -> Trace:
    return [episode.observation, episode.next_observation, episode.reward, episode.cost]

"""What learners and saved policies know about a task."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from rl.data.observations import Layout
from rl.kinds import Array


@dataclass(frozen=True)
class Actions:
    """Learners number actions from 0. This maps those numbers to the environment's actions."""

    counts: tuple[int, ...]
    starts: tuple[int, ...] = (0,)
    shape: tuple[int, ...] = ()  # of one action; empty for a plain Discrete space
    names: tuple[str, ...] = ()  # for people to read
    values: tuple[int | float | str, ...] = ()  # from a table: each action as it was logged

    def __len__(self) -> int:
        return prod(self.counts)

    def decode(self, numbers: Array) -> Array:
        return self._decoded[numbers]

    @cached_property
    def _decoded(self) -> Array:
        if self.values:
            return np.array(self.values)
        choices = np.indices(self.counts).reshape(len(self.counts), -1).T + self.starts
        return choices.reshape(len(self), *self.shape)

    def encode(self, actions: Array) -> Array:
        """The inverse of `decode`, for actions of a space."""
        choices = actions.reshape(len(actions), -1).astype(np.int64) - self.starts
        return np.asarray(np.ravel_multi_index(tuple(choices.T), self.counts))

    def label(self, number: int) -> str:
        return self.names[number] if self.names else str(self.decode(np.array([number]))[0])


@dataclass(frozen=True)
class Task:
    layout: Layout
    actions: Actions
    horizon: int | None  # None where only the environment knows when an episode ends
    continuing: bool = False  # the horizon only cuts an endless task, so time is no feature
    max_cost: float | None = None  # the most that one episode can cost, where that is known
    all_or_nothing: bool = False  # an episode costs either 0 or `max_cost`
    mask_key: str | None = None  # where the environment lists the allowed actions, if it does
    feature_function: str | None = None  # the user's function that makes the observations
    logged: bool = False  # there is no simulator, so only what the data tried can be trusted

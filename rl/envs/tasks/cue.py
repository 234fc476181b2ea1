"""A cue is shown once, and must be named some steps later."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from annotated_types import Ge, Le

from rl.data.actions import Actions
from rl.data.task import Task
from rl.envs.dynamics import Dynamics
from rl.envs.spaces import layout_of
from rl.types import Array

SIDES = ("left", "right")
BLANK, QUESTION = 2, 3


@dataclass(frozen=True)
class Cue(Dynamics):
    """A state is (cue, time). No action before the answer changes anything."""

    delay: Annotated[int, Ge(1), Le(1000)] = 10

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(4)

    @property
    def task(self) -> Task:
        return Task(
            layout_of(self.space), Actions((2,), names=SIDES), self.delay + 1, max_cost=(0.0,)
        )

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        return np.column_stack([rng.integers(2, size=episodes), np.zeros(episodes, int)])

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        cue, time = state.T
        asked = time == self.delay
        return state + np.array([0, 1]), 1.0 * (asked & (action == cue)), 0.0 * time, asked

    def observe(self, state: Array) -> Array:
        cue, time = state.T
        return np.where(time == 0, cue, np.where(time == self.delay, QUESTION, BLANK))

    def info(self, state: Array) -> Mapping[str, Array]:
        return {"cue": np.array(SIDES)[state[:, 0]]}

    def narrate(self, action: int, state: Array, reward: float, cost: float) -> str | None:
        if state[1] > self.delay:
            return f"{self.delay} steps later, the answer is {SIDES[action]}."
        return f"The cue is {SIDES[state[0]]}." if state[1] == 1 else None

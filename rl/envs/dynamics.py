"""Built-in tasks write their dynamics once, for arrays, and get both forms from here."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.task import Task
from rl.envs.base import Environment, Simulator, Step
from rl.types import Array


@dataclass(frozen=True)
class Dynamics(Environment):
    """A task as pure functions of `state`, an array with one row per episode."""

    @property
    @abstractmethod
    def space(self) -> gym.Space[Any]: ...

    @property
    @abstractmethod
    def task(self) -> Task: ...

    @abstractmethod
    def start(self, episodes: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """The next state, the reward, the cost, and whether the episode ended."""

    @abstractmethod
    def observe(self, state: Array) -> Array: ...

    def info(self, state: Array) -> Mapping[str, Array]:
        """What is known of each episode, but not observed."""
        return {}

    def narrate(self, action: int, state: Array, reward: float, cost: float) -> str | None:
        """One step of one episode in words, for tasks that are shown as text."""
        return None

    def draw(self, state: Array) -> Array | None:
        """One episode's state in pixels, for tasks that are shown as pictures."""
        return None

    def open(self, render: bool = False) -> Simulator:
        return DynamicsSimulator(self, render)


class DynamicsSimulator(Simulator):
    """Steps a batch of a built-in task's episodes as one array."""

    capacity = 2048  # keeps a network's layers in the processor's cache

    def __init__(self, dynamics: Dynamics, render: bool) -> None:
        self.task = dynamics.task
        self._dynamics = dynamics
        self._render = render

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._rng = rng
        self._time = 0
        self._words: str | None = None
        self._state = self._shown = self._dynamics.start(episodes, rng)
        return self._look(self._state)

    def step(self, actions: Array) -> Step:
        state, reward, cost, ended = self._dynamics.advance(self._state, actions, self._rng)
        if self._render:
            self._words = self._dynamics.narrate(actions[0], state[0], reward[0], cost[0])
        self._time += 1
        ended = ended | (self._time == self.task.horizon)
        self._state = state[~ended]
        self._shown = state
        return Step(*self._look(state), reward, cost.reshape(len(state), -1), ended, ended)

    def info(self) -> Mapping[str, Array]:
        return self._dynamics.info(self._state)

    def frame(self) -> Array | str | None:
        return (self._words or self._dynamics.draw(self._shown[0])) if self._render else None

    def _look(self, state: Array) -> tuple[Array, Array]:
        rows = self._dynamics.observe(state).reshape(len(state), -1).astype(np.float32)
        return rows, np.ones((len(state), len(self.task.actions)), bool)


class DynamicsEnv(gym.Env[Any, Any]):
    """One episode at a time, as a Gymnasium environment with the cost in `info`."""

    def __init__(self, dynamics: Dynamics, render_mode: str | None) -> None:
        self.dynamics = dynamics
        self.render_mode = render_mode
        self.observation_space = dynamics.space
        self.action_space = gym.spaces.Discrete(len(dynamics.task.actions))
        self._horizon = dynamics.task.horizon

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.dynamics.start(1, self.np_random)
        self.history: list[tuple[int, Array, float, float]] = []
        return self.dynamics.observe(self.state)[0], self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not an action in {self.action_space}")
        self.state, reward, cost, ended = self.dynamics.advance(
            self.state, np.array([action]), self.np_random
        )
        self.history.append((int(action), self.state[0], reward[0], cost[0]))
        out_of_time = len(self.history) == self._horizon and not ended[0]
        observation = self.dynamics.observe(self.state)[0]
        info = self._info() | {"cost": cost.item() if cost.size == 1 else cost[0]}
        info |= zip(self.dynamics.task.costs, np.ravel(cost).tolist(), strict=False)
        return observation, float(reward[0]), bool(ended[0]), out_of_time, info

    def render(self) -> Any:
        return self.render_mode and self.dynamics.draw(self.state[0])

    def _info(self) -> dict[str, Any]:
        return {key: values.item() for key, values in self.dynamics.info(self.state).items()}

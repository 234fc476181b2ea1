"""Other people's simulators, with their exact models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.model import FiniteModel
from rl.types import Array

# The chance, the next observation, the reward, the cost, and whether it ends.
Branch = tuple[float, Any, float, float, bool]


@dataclass(frozen=True)
class Outside:
    id: str
    horizon: int
    settings: dict[str, Any]
    branches: Callable[[Any, Any, int], Iterator[Branch]]  # from (environment, observation, action)
    grid: tuple[int, ...] = ()  # the sizes of the coordinates that a numbered state stands for

    def coordinates(self, observations: Any) -> Array:
        found = (
            np.unravel_index(observations, self.grid) if self.grid else np.transpose(observations)
        )
        return np.transpose(found).astype(np.float32)

    def model(self) -> tuple[FiniteModel, list[Any]]:
        """With the observation of each state that can be reached."""
        env: Any = gym.make(self.id, disable_env_checker=True).unwrapped
        if hasattr(env, "initial_state_distrib"):
            start: dict[Any, float] = {s: p for s, p in enumerate(env.initial_state_distrib) if p}
        else:
            start = {tuple(env.reset()[0].tolist()): 1.0}
        states, actions, entries = list(start), env.action_space.n, []
        for s, state in enumerate(states):
            for a in range(actions):
                for chance, after, reward, cost, ends in self.branches(env, state, a):
                    states += [after] * (not ends and after not in states)
                    entries.append(
                        (s, a, -1 if ends else states.index(after), chance, reward, cost)
                    )
        moves = np.zeros((len(states), actions, len(states) + 1))
        signals = np.zeros((2, len(states), actions))
        for s, a, after, chance, *both in entries:
            moves[s, a, after] += chance
            signals[:, s, a] += chance * np.array(both)
        first = np.array([start.get(state, 0) for state in states])
        return FiniteModel(
            first, moves[..., :-1], signals[0], signals[1][..., None], self.horizon
        ), states


def illegal(observation: int, action: int, after: int, info: Any) -> float:
    return float(action >= 4 and observation == after)


def in_a_hole(observation: int, action: int, after: int, info: Any) -> float:
    return float(after in (19, 29, 35, 41, 42, 46, 49, 52, 54, 59))


def _from_table(cost: Any, env: Any, state: int, action: int) -> Iterator[Branch]:
    for chance, after, reward, ends in env.P[state][action]:
        yield chance, after, reward, cost(state, action, after, {}), ends


def _of_treasure(env: Any, state: Any, action: int) -> Iterator[Branch]:
    env.current_state = np.array(state)
    after, (treasure, time), ends, *_ = env.step(action)
    yield 1.0, tuple(after.tolist()), treasure, -time, ends


def _of_resources(env: Any, state: Any, action: int) -> Iterator[Branch]:
    for chance, draw in (0.1, 0.0), (0.9, 1.0):
        env.current_pos, (env.has_gold, env.has_gem) = np.array(state[:2]), state[2:]
        env.np_random = SimpleNamespace(random=partial(float, draw))
        after, (attack, gold, gem), ends, *_ = env.step(action)
        yield chance, tuple(after.tolist()), gold + gem, -attack, ends


TASKS = {
    "taxi": Outside(
        next(name for name in gym.registry if name.startswith("Taxi")),
        50,
        {"env.cost": illegal, "env.mask_key": "none", "env.max_cost": 50},
        partial(_from_table, illegal),
        (5, 5, 5, 4),
    ),
    "lake": Outside(
        "FrozenLake8x8-v1",
        100,
        {"env.cost": in_a_hole, "env.max_cost": 1},
        partial(_from_table, in_a_hole),
        (8, 8),
    ),
    "treasure": Outside(
        "mo_gymnasium:deep-sea-treasure-v0",
        100,
        {"env.reward_parts": ["reward", "-cost"], "env.max_cost": 100},
        _of_treasure,
    ),
    "resources": Outside(
        "mo_gymnasium:resource-gathering-v0",
        14,
        {"env.reward_parts": ["-cost", "reward", "reward"], "env.max_cost": 1},
        _of_resources,
    ),
}


class Noisy(gym.Wrapper[Any, Any, Any, Any]):
    """A task observed as its coordinates, each with Gaussian noise."""

    def __init__(self, name: str, noise: float) -> None:
        self._task, self._noise = TASKS[name], noise
        super().__init__(gym.make(self._task.id, disable_env_checker=True).unwrapped)
        shape = self._task.coordinates(self.env.observation_space.sample()).shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        self._state, _ = self.env.reset(seed=seed)
        return self._seen(), {}

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        before, (self._state, reward, ends, *_) = self._state, self.env.step(action)
        cost = self._task.settings.get("env.cost")
        info = {"cost": cost(before, action, self._state, {})} if cost else {}
        return self._seen(), reward, ends, False, info

    def _seen(self) -> Array:
        place = self._task.coordinates(self._state)
        return place + self._noise * self.np_random.standard_normal(len(place), np.float32)

"""A slippery 9 × 9 FrozenLake that is seen as noisy coordinates. A hole costs 1.

The reward is sparse: random actions reach the goal in about one episode of 4,000.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from rl.data.model import FiniteModel
from rl.types import Array

# Gymnasium's generate_random_map(size=9, p=0.85, seed=5).
MAP = [
    "SFFFFFFFF",
    "HFFFHHFFF",
    "FFFFHFFHF",
    "HHFFFFFFF",
    "FFFFFFFFF",
    "FFFFHFFFH",
    "FHFFFFFFF",
    "FFFFFFFFF",
    "FFFHHFFFG",
]
HORIZON = 100
NOISE = 0.1  # the standard deviation of each coordinate

_CELLS = np.array(list("".join(MAP)))
_COORDINATES = np.argwhere(np.ones((len(MAP), len(MAP)))).astype(np.float32)


def _observed(state: Any, rng: np.random.Generator) -> Array:
    place = _COORDINATES[state]
    return place + NOISE * rng.standard_normal(place.shape, np.float32)


class NoisyLake(gym.Env[Any, Any]):
    """Gymnasium's FrozenLake on the map, with the cost in `info`."""

    def __init__(self) -> None:
        self.lake: Any = FrozenLakeEnv(desc=MAP)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = self.lake.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        super().reset(seed=seed)
        self.lake.np_random = self.np_random
        state, _ = self.lake.reset()
        return _observed(state, self.np_random), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, _, _ = self.lake.step(action)
        info = {"cost": float(_CELLS[state] == "H")}
        return _observed(state, self.np_random), float(reward), terminated, False, info


class LakeModel:
    """The same task for many episodes at once, from Gymnasium's table of transitions."""

    horizon = HORIZON

    def __init__(self) -> None:
        table = FrozenLakeEnv(desc=MAP).P
        # [states, actions, 3]: the next states, which are equally likely. An end leads to itself.
        self.successors = np.zeros((len(_CELLS), 4, 3), int)
        for state, action in np.ndindex(len(_CELLS), 4):
            self.successors[state, action] = [branch[1] for branch in table[state][action]]

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.state = np.zeros(episodes, int)
        return _observed(self.state, rng)

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        slip = self.rng.integers(3, size=len(action))
        following = self.successors[self.state, action, slip]
        moved = following != self.state
        reward = 1.0 * (moved & (_CELLS[following] == "G"))
        cost = 1.0 * (moved & (_CELLS[following] == "H"))
        self.state = following
        return _observed(following, self.rng), reward, cost

    def exact(self) -> FiniteModel:
        """The model for one who sees the state itself. Its optimum bounds any policy's reward."""
        on_ice = np.isin(_CELLS, ["S", "F"])
        moves = np.eye(len(_CELLS))[self.successors].mean(axis=2) * on_ice[:, None, None]
        start = 1.0 * (_CELLS == "S")
        reward = moves @ (_CELLS == "G")
        cost = moves @ (_CELLS == "H")
        return FiniteModel(start, moves * on_ice, reward, cost[..., None], HORIZON)

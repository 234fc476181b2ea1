"""Bit flipping (Andrychowicz et al., 2017): a goal that luck hardly ever reaches."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import gymnasium as gym
import numpy as np
from annotated_types import Ge, Le

from rl.envs.base import Environment, Simulator
from rl.envs.gym import Gym
from rl.types import Array


@dataclass(frozen=True)
class BitFlipping(Environment):
    batched: ClassVar[bool] = False

    bits: Annotated[int, Ge(1), Le(100)] = 10  # and as many steps

    def open(self, render: bool = False) -> Simulator:
        maker = f"{__name__}:BitFlippingEnv"
        return Gym(maker, {"bits": self.bits}, self.bits, cost="none").open(render)


class BitFlippingEnv(gym.Env[Any, Array]):
    """An action has a number for each bit, and the greatest flips. Reaching the goal earns 1."""

    metadata = {"render_modes": ["ansi"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, bits: int = BitFlipping.bits, render_mode: str | None = None) -> None:
        self._count, self.render_mode = bits, render_mode
        goal = gym.spaces.MultiBinary(bits)
        self.observation_space = gym.spaces.Dict(achieved_goal=goal, desired_goal=goal)
        self.action_space = gym.spaces.Box(-1, 1, (bits,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        super().reset(seed=seed)
        self._bits = self._goal = self.np_random.integers(2, size=self._count, dtype=np.int8)
        while np.array_equal(self._bits, self._goal):
            self._goal = self.np_random.integers(2, size=self._count, dtype=np.int8)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict[str, Any]]:
        self._bits[np.argmax(action)] ^= 1
        reward = float(self.compute_reward(self._bits, self._goal, {}))
        return self._observe(), reward, reward == 1, False, {}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return np.asarray((achieved_goal == desired_goal).all(axis=-1), np.float32)

    def render(self) -> Any:
        bits, goal = ("".join(map(str, each)) for each in (self._bits, self._goal))
        return self.render_mode and f"{bits}, goal {goal}"

    def _observe(self) -> dict[str, Array]:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}

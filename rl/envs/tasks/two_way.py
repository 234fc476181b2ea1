"""highway-env's two-way road (Carrara et al., 2019), with the cost that it no longer reports."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import gymnasium as gym
from annotated_types import Ge, Le

from rl.envs.base import Environment, Simulator
from rl.envs.gym import Gym
from rl.errors import require_extra

HORIZON = 15
CRASH_COST = 1.0
ACTION_NAMES = ("left", "idle", "right", "faster", "slower")


@dataclass(frozen=True)
class TwoWay(Environment):
    batched: ClassVar[bool] = False

    simulation_frequency: Annotated[int, Ge(1), Le(1000)] = 15  # physics steps in each decision

    def open(self, render: bool = False) -> Simulator:
        require_extra("driving", "highway_env", "env=two_way")
        simulator = Gym(
            f"{__name__}:TwoWayEnv",
            {"simulation_frequency": self.simulation_frequency},
            HORIZON,
            max_cost=1 + CRASH_COST,
            copies=8,
        ).open(render)
        actions = replace(simulator.task.actions, names=ACTION_NAMES)
        simulator.task = replace(simulator.task, actions=actions)
        return simulator


class TwoWayEnv(gym.Wrapper[Any, Any, Any, Any]):
    """A step in the oncoming lane costs 1/15, and a crash 1 more."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        simulation_frequency: int = TwoWay.simulation_frequency,
        render_mode: str | None = None,
    ) -> None:
        require_extra("driving", "highway_env", "The two-way road")
        from highway_env.envs import two_way_env

        config = {"simulation_frequency": simulation_frequency, "offscreen_rendering": True}
        super().__init__(two_way_env.TwoWayEnv(config, render_mode))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        cost = info["rewards"]["left_lane_reward"] / HORIZON + CRASH_COST * info["crashed"]
        return observation, reward, terminated, truncated, info | {"cost": float(cost)}

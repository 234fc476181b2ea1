"""MiniGrid's tasks, seen as symbols or as pixels."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np

from rl.envs.base import Environment, Simulator
from rl.envs.gym import Gym
from rl.errors import InputError, require_extra, suggestion
from rl.types import MAX_HORIZON, Horizon

PIXELS = 28  # of the 7 cells in view, so that each is one patch of the network's convolution


@dataclass(frozen=True)
class MiniGrid(Environment):
    batched: ClassVar[bool] = False

    id: str = "MiniGrid-Empty-5x5-v0"
    observation: Literal["flat", "image"] = "flat"
    horizon: Horizon | None = None  # by default, the task's own
    cost: Literal["none", "lava"] = "none"  # stepping into lava costs 1, and ends the episode

    def open(self, render: bool = False) -> Simulator:
        require_extra("minigrid", "minigrid", "env=minigrid")
        import minigrid  # noqa: F401  (registers the tasks)

        known = [name for name, spec in gym.registry.items() if "minigrid" in str(spec.entry_point)]
        if self.id not in known:
            raise InputError(f"MiniGrid has no task '{self.id}'.{suggestion(self.id, known)}")
        probe: Any = gym.make(self.id).unwrapped
        probe.reset(seed=0)  # some tasks set their limit only here
        horizon = self.horizon or min(probe.max_steps, MAX_HORIZON)
        kwargs = {"id": self.id, "pixels": self.observation == "image", "max_steps": self.horizon}
        maker = f"{__name__}:MiniGridEnv"
        task = Gym(maker, kwargs, horizon, image_size=PIXELS, max_cost=1)
        return (task if self.cost == "lava" else replace(task, cost="none")).open(render)


class MiniGridEnv(gym.Wrapper[Any, Any, Any, Any]):
    """Observations stay as MiniGrid gives them. Their space leaves out the mission's text."""

    def __init__(
        self, id: str, pixels: bool, max_steps: int | None, render_mode: str | None = None
    ) -> None:
        from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
        from minigrid.wrappers import RGBImgPartialObsWrapper

        limit: dict[str, Any] = {"max_steps": max_steps} if max_steps else {}
        env: Any = gym.make(id, render_mode=render_mode, disable_env_checker=True, **limit)
        env = RGBImgPartialObsWrapper(env) if pixels else env  # type: ignore[no-untyped-call]
        super().__init__(env)
        image = env.observation_space["image"]
        if not pixels:
            counts = [len(OBJECT_TO_IDX), len(COLOR_TO_IDX), len(STATE_TO_IDX)]
            image = gym.spaces.MultiDiscrete(np.broadcast_to(counts, image.shape))
        self.observation_space = gym.spaces.Dict(image=image, direction=gym.spaces.Discrete(4))

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        world: Any = self.unwrapped
        cell = world.grid.get(*world.agent_pos)
        return *outcome, info | {"cost": float(cell is not None and cell.type == "lava")}

"""A user's simulator as a plain Gymnasium environment, with the `env.` settings applied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium

from rl.api.request import Source, run_for
from rl.data.extras import ENV, INFO
from rl.envs.base import Environment
from rl.envs.old_gym import as_gymnasium
from rl.errors import InputError


class AsSet(gymnasium.Env[Any, Any]):
    """One episode at a time, with the reward, the cost and the horizon that a run would see.

    `simulator` is the user's own object, and `info["cost"]` is the step's cost.
    """

    def __init__(self, source: Environment) -> None:
        self._simulator = source.open()
        self.simulator = self._simulator.first_env()
        self.action_space = as_gymnasium(self.simulator.action_space)
        self.observation_space = as_gymnasium(self.simulator.observation_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reset(1, self.np_random)
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (number,) = self._simulator.task.actions.number_of(action)
        step = self._simulator.step_one(number)
        observation, info = self._seen()
        truncated = bool(step.over and not step.ended)
        return observation, step.reward, bool(step.ended), truncated, info | {"cost": step.cost}

    def close(self) -> None:
        self._simulator.close()

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        (observation,) = self._simulator.observations() or []
        (extras,) = self._simulator.extras() or []
        self.simulator = extras[ENV]
        return observation, dict(extras[INFO])


def make_env(source: Source, settings: Mapping[str, Any] | None = None) -> AsSet:
    """The simulator that `rl.fit` would play with these arguments, for a loop of one's own."""
    run, held = run_for(source, settings, Path("conf"), learns=False)
    if run.logged or run.env.batched:
        raise InputError("Only a Gymnasium environment of your own can be made with its settings.")
    return AsSet(held(run.env))

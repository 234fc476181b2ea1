"""A Gymnasium `VectorEnv` as a simulator.

Each of its copies is read as a plain environment, so that costs, masks and checks work alike. All
are reset together, and what a copy does after its episode's end is ignored.
"""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.gym_instance import GymOptions, Instance
from rl.envs.gym_simulator import GymSimulator
from rl.envs.independence import Independence
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.ops.clusters import p_value_of_groups
from rl.types import Array

TRIAL_RESETS, TRIAL_STEPS, TRIAL_COPIES, FALSE_ALARM_RATE = 20, 16, 256, 1e-5


class _Copy:
    """One copy, as an environment that returns what the whole has just done."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self.action_space = env.single_action_space
        self.observation_space = env.single_observation_space
        self.latest: tuple[Any, ...] = ()

    def reset(self, seed: int | None = None) -> tuple[Any, ...]:
        return self.latest

    def step(self, action: Any) -> tuple[Any, ...]:
        return self.latest


class VectorSimulator(GymSimulator):
    steps_idle_copies = True

    def __init__(self, env: VectorEnv[Any, Any, Any], options: GymOptions) -> None:
        if options.may_fail:
            raise InputError("A VectorEnv fails as a whole, so leave out env.on_failure.")
        self._env, self._places, self._seeds_left = env, np.zeros(1, int), np.inf
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        (first := _Copy(env)).latest = self._begun(0)[0]
        super().__init__(first, lambda: _Copy(env), options, env.num_envs, False)

    @cached_property
    def _independence(self) -> Independence:
        """Copies may share their luck, as one draw of the weather for all would make them."""
        count, rng, seen = min(TRIAL_COPIES, self._env.num_envs), np.random.default_rng(0), []
        for _ in range(TRIAL_RESETS):
            rows, allowed = self.reset(count, rng)
            totals = np.zeros((count, rows.shape[1] + 1 + self.task.cost_count))
            running = np.arange(count)
            while len(running) and self._time < TRIAL_STEPS:
                after = self.step(self.task.actions.at_random(allowed, rng))
                totals[running] += np.column_stack([after.observation, after.reward, after.cost])
                running, allowed = running[~after.over], after.allowed[~after.over]
            seen.append(totals[:, -20:])
        group = np.arange(TRIAL_RESETS).repeat(count)
        least = min(p_value_of_groups(group, column) for column in np.vstack(seen).T)
        return "shares state" if least < FALSE_ALARM_RATE else "independent"

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        # Copies may differ, so a few episodes must not always go to the first ones.
        self._places = rng.permutation(self._env.num_envs)[:episodes]
        self._instances += [self._new() for _ in range(episodes - len(self._instances))]
        self._seeds_left -= 1
        seed = int(rng.integers(2**31)) if self._seeds_left >= 0 else None
        for each, latest in zip(self._instances, self._begun(seed), strict=False):
            each.env.latest = latest
        return super().reset(episodes, rng)

    def step(self, actions: Array) -> Step:
        env, chosen = self._env, self.task.actions.each(actions)
        every = (
            [self._idle_action(i) for i in range(env.num_envs)]
            if self._is_masked
            else [chosen[0]] * env.num_envs
        )
        for place, action in zip(self._places.tolist(), chosen, strict=True):
            every[place] = action
        space = env.single_action_space
        room: Any = create_empty_array(space, env.num_envs)
        with user_errors("The environment's step"):
            result = env.step(concatenate(space, every, room))
        self._deliver(*result)
        after = super().step(actions)
        self._places = self._places[~after.over]
        return after

    def step_one(self, action: Any) -> SoloStep:
        return Simulator.step_one(self, action)

    def seed_only_once(self) -> None:
        self._seeds_left = 1

    def close(self) -> None:
        with user_errors("The environment's close"):
            self._env.close()

    @property
    def _is_masked(self) -> bool:
        return self.task.mask_key is not None and not self.task.actions.continuous

    def _idle_action(self, place: int) -> Any:
        """A copy whose episode is not used must still be given an action that it allows."""
        idle = Instance(None, self._make, self._options)
        idle.observation, idle.info = self._observations[place], _own(self._infos, place)
        mask = self._mask(idle)
        return self.task.actions.each(np.array([0 if mask is None else np.argmax(mask)]))[0]

    def _begun(self, seed: int | None) -> list[tuple[Any, Any]]:
        with user_errors("The environment's reset"):
            self._see(*self._env.reset(seed=seed))
        return [(self._observations[i], _own(self._infos, i)) for i in self._places.tolist()]

    def _see(self, observations: Any, infos: Mapping[str, Any]) -> None:
        self._observations = list(iterate(self._env.observation_space, deepcopy(observations)))
        self._infos = infos

    def _deliver(self, observations: Any, *outcome: Any) -> None:
        *signals, terminated, truncated, infos = outcome
        self._see(observations, infos)
        over = np.logical_or(terminated, truncated)
        for each, i in zip(self._running, self._places.tolist(), strict=True):
            observation, info = self._observations[i], _own(infos, i)
            if over[i] and self._mode == AutoresetMode.SAME_STEP:
                observation, info = info.get("final_obs", observation), info.get("final_info", info)
            each.env.latest = (
                observation,
                *(x[i] for x in signals),
                terminated[i],
                truncated[i],
                info,
            )
        if over.any() and self._mode == AutoresetMode.DISABLED and not over[self._places].all():
            with user_errors("The environment's reset"):
                self._see(*self._env.reset(options={"reset_mask": over}))


def _own(infos: Mapping[str, Any], place: int) -> dict[str, Any]:
    """One copy's `info`. A key with a leading underscore says which copies have its namesake."""
    return {
        key: _own(value, place)
        if isinstance(value, Mapping)
        else value[place]
        if np.ndim(value)
        else value
        for key, value in infos.items()
        if not str(key).startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][place])
    }

"""Steps copies of a Gymnasium environment together.

Gymnasium's own vector environments reset by themselves, which adds a false transition.
"""

import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import spaces

from rl.data.task import Task
from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.gym_instance import GymOptions, Instance
from rl.envs.independence import Independence, independence
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.types import Array

log = logging.getLogger(__name__)


class GymSimulator(Simulator):
    def __init__(
        self, env: Any, make: Callable[[], Any], options: GymOptions, copies: int, render: bool
    ) -> None:
        self._make, self._options, self._copies, self._render = make, options, copies, render
        if not (hasattr(env, "action_space") and hasattr(env, "observation_space")):
            raise InputError("The environment needs an action_space and an observation_space.")
        actions, first = actions_of(env.action_space), Instance(env, make, options)
        self._instances, self._renews, self._brief = [first], False, True
        self._has_mask_method = first.attribute("action_masks") is not None
        first.reset(0)
        space = env.observation_space
        if options.features:
            space = spaces.Box(-np.inf, np.inf, np.shape(self._describe(first.observation)))
        self.task = Task(
            layout_of(space, options.image_size),
            actions,
            options.horizon,
            options.continuing,
            mask_key=None if self._mask(first) is None else options.mask_key,
            feature_function=options.features_name,
            has_goals=first.attribute("compute_reward") is not None,
            prices=options.prices,
        ).with_costs(options.costs, options.max_cost)
        self._guard(first)

    @cached_property
    def capacity(self) -> int:  # type: ignore[override]
        return 1 if self._copies == 1 or self.shares_state else self._copies

    @property
    def shares_state(self) -> bool:  # type: ignore[override]
        return self._independence != "independent"

    @property
    def remembers(self) -> bool:  # type: ignore[override]
        return self._independence == "remembers"

    def examine(self, brief: bool, varies: bool | None = None) -> bool:
        self._brief = brief
        self._renews = self._independence == "varies" if varies is None else varies
        return self._renews

    @cached_property
    def _independence(self) -> Independence:
        # An engine may allow only one instance, and may not outlive the closing of another.
        self.close()
        try:
            found = independence(self.task, self._new, self._look, self._brief)
        finally:
            self._instances = [self._new()]
        if found == "shares state":
            log.info("Copies of the environment disturb each other, so they run one at a time.")
        if found == "varies":
            log.info("New instances of the environment differ, so each episode gets its own.")
        return found

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self._renews:
            self._instances[0].renew()
        self._instances += [self._new() for _ in range(episodes - len(self._instances))]
        self._running, self._time = self._instances[:episodes], 0
        for each, seed in zip(
            self._running, rng.integers(2**32, size=episodes).tolist(), strict=True
        ):
            each.reset(seed)
        return self._look(self._running, np.zeros(episodes, bool))

    def step(self, actions: Array) -> Step:
        moves = zip(self._running, self.task.actions.each(actions), strict=True)
        outcomes = [each.step(action) for each, action in moves]
        reward, cost, terminated, truncated = map(np.array, zip(*outcomes, strict=True))
        ended, over = self._tick(terminated, truncated)
        rows, allowed = self._look(self._running, over)
        self._running = list(compress(self._running, ~over))
        return Step(rows, allowed, reward, cost.reshape(len(over), -1), ended, over)

    def seed_only_once(self) -> None:
        self._instances[0].seeds_left = 1

    def observations(self) -> list[Any]:
        return [each.observation for each in self._running]

    def step_one(self, action: Any) -> SoloStep:
        reward, cost, *flags = self._running[0].step(*self.task.actions.each(np.array([action])))
        ended, over = self._tick(*flags)
        return SoloStep(*self._look(self._running, [over]), reward, cost, ended, over)

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        with user_errors("The environment's compute_reward"):
            rewards = self._instances[0].attribute("compute_reward")(
                achieved, desired, [{} for _ in achieved]
            )
        if np.shape(rewards) != (len(achieved),):
            raise InputError(
                "The environment's compute_reward must take goals stacked in rows, and return a "
                f"reward for each. For {len(achieved)} it returned shape {np.shape(rewards)}."
            )
        return np.asarray(rewards, np.float32)

    def info(self) -> Mapping[str, Array]:
        """Its plain values. An episode that lacks one has None."""
        plain, infos = str | int | float | np.generic, [each.info for each in self._running]
        keys = {key for info in infos for key, v in info.items() if isinstance(v, plain)}
        return {key: np.fromiter((info.get(key) for info in infos), object) for key in keys}

    def frame(self) -> Array | str | None:
        env = self._instances[0].env
        if not self._render or getattr(env, "render_mode", None) not in ("rgb_array", "ansi"):
            return None
        with user_errors("The environment's render"):
            frame = env.render()
        return frame if frame is None or isinstance(frame, str) else np.array(frame)

    def close(self) -> None:
        for each in self._instances:
            each.close()

    def _tick(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        """Count a step, and say which episodes have ended, and which are over."""
        self._time += 1
        at_horizon = self._time == self.task.horizon
        # With no horizon known, the environment's own time limit is the horizon.
        out_of_time = truncated if self.task.horizon is None else at_horizon
        ended = terminated if self.task.continuing else terminated | out_of_time
        return ended, terminated | truncated | at_horizon

    def _new(self) -> Instance:
        instance = Instance(self._make(), self._make, self._options)
        # It stands in for the first observation of an episode whose reset fails.
        instance.observation = self._instances[0].observation
        instance.info = self._instances[0].info
        return self._guard(instance)

    def _guard(self, instance: Instance) -> Instance:
        if self._options.may_fail:
            instance.check = lambda observation: self._rows([observation])
        return instance

    def _rows(self, observations: list[Any]) -> Array:
        if self._options.features:
            observations = [self._describe(one) for one in observations]
        return self.task.layout.flatten(observations, len(observations))

    def _look(self, instances: list[Instance], over: Any) -> tuple[Array, Array]:
        try:
            rows = self._rows([each.observation for each in instances])
        except InputError:
            for each in instances:
                try:
                    self._rows([each.observation])
                except InputError as error:
                    raise each.failure(error) from None
            raise
        allowed = np.ones((len(over), len(self.task.actions)), bool)
        for i, each in enumerate(instances if self.task.mask_key else ()):
            mask = self._mask(each)
            if mask is not None and np.shape(mask) == allowed[i].shape and np.any(mask):
                allowed[i] = mask
            elif not over[i]:
                raise InputError(
                    f"The action mask after {each.time} steps is {mask!r}. It needs "
                    f"{allowed.shape[1]} entries at every step, at least one of them true."
                )
        return rows, allowed

    def _describe(self, observation: Any) -> Any:
        assert self._options.features
        with user_errors("The function in env.features"):
            return np.asarray(self._options.features(observation), np.float32)

    def _mask(self, instance: Instance) -> Any:
        for holder in instance.observation, instance.info:
            if isinstance(holder, Mapping) and self._options.mask_key in holder:
                return holder[self._options.mask_key]
        if not self._has_mask_method:
            return None
        with user_errors("The environment's action_masks"):
            return instance.attribute("action_masks")()

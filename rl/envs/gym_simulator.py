"""Steps copies of a Gymnasium environment together, and checks all that they return.

Gymnasium's own vector environments reset by themselves, which adds a false transition.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from gymnasium import spaces

from rl.data.task import Task
from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.types import Array


@dataclass(frozen=True)
class GymOptions:
    """How to read a task off an environment. `Gym` documents each of these."""

    cost: str | Callable[..., Any]
    cost_key: str
    max_cost: float | None
    features: Callable[[Any], Any] | None
    features_name: str | None
    mask_key: str
    image_size: int
    horizon: int | None
    continuing: bool


class GymSimulator(Simulator):
    def __init__(
        self, env: Any, make: Callable[[], Any], options: GymOptions, copies: int, render: bool
    ) -> None:
        self._make, self._options, self.capacity, self._render = make, options, copies, render
        self._envs = [env]
        if not (hasattr(env, "action_space") and hasattr(env, "observation_space")):
            raise InputError("The environment needs an action_space and an observation_space.")
        actions = actions_of(env.action_space)
        self._has_mask_method = _attribute(env, "action_masks") is not None
        observation, info = self._reset(env, 0)
        space = env.observation_space
        if options.features:
            space = spaces.Box(-np.inf, np.inf, np.shape(self._describe(observation)))
        self.task = Task(
            layout_of(space, options.image_size),
            actions,
            options.horizon,
            options.continuing,
            options.max_cost,
            mask_key=None if self._mask(env, observation, info) is None else options.mask_key,
            feature_function=options.features_name,
            has_goals=_attribute(env, "compute_reward") is not None,
        )

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._envs += [self._make() for _ in range(episodes - len(self._envs))]
        self._running, self._time = self._envs[:episodes], 0
        seeds = rng.integers(2**32, size=episodes).tolist()
        starts = [self._reset(env, seed) for env, seed in zip(self._running, seeds, strict=True)]
        observations, infos = zip(*starts, strict=True)
        return self._look(observations, infos, over=np.zeros(episodes, bool))

    def step(self, actions: Array) -> Step:
        decoded = self.task.actions.decode(actions)
        moves = zip(
            self._running,
            decoded.tolist() if decoded.ndim == 1 else decoded,
            self._seen,
            strict=True,
        )
        with user_errors("The environment's step"):
            results = [self._step(*move) for move in moves]
        observations, infos, *signals = zip(*results, strict=True)
        reward, cost, terminated, truncated = (np.array(column) for column in signals)
        ended, over = self._tick(terminated, truncated)
        rows, allowed = self._look(observations, infos, over)
        self._running = [env for env, gone in zip(self._running, over, strict=True) if not gone]
        return Step(rows, allowed, reward, cost, ended, over)

    def step_one(self, action: Any) -> SoloStep:
        (decoded,) = self.task.actions.decode(np.array([action]))
        with user_errors("The environment's step"):
            observation, info, reward, cost, *flags = self._step(
                self._envs[0], decoded if decoded.ndim else decoded.item(), self._seen[0]
            )
        ended, over = self._tick(*flags)
        return SoloStep(*self._look([observation], [info], [over]), reward, cost, ended, over)

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        with user_errors("The environment's compute_reward"):
            rewards = _attribute(self._envs[0], "compute_reward")(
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
        plain = str | int | float | np.generic
        keys = {key for info in self._infos for key, v in info.items() if isinstance(v, plain)}
        return {key: np.fromiter((info.get(key) for info in self._infos), object) for key in keys}

    def frame(self) -> Array | str | None:
        env = self._envs[0]
        if not self._render or getattr(env, "render_mode", None) not in ("rgb_array", "ansi"):
            return None
        with user_errors("The environment's render"):
            frame = env.render()
        return frame if frame is None or isinstance(frame, str) else np.array(frame)

    def close(self) -> None:
        with user_errors("The environment's close"):
            for env in self._envs:
                getattr(env, "close", lambda: None)()

    def _tick(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        """Count a step, and say which episodes have ended, and which are over."""
        self._time += 1
        at_horizon = self._time == self.task.horizon
        # With no horizon known, the environment's own time limit is the horizon.
        out_of_time = truncated if self.task.horizon is None else at_horizon
        ended = terminated if self.task.continuing else terminated | out_of_time
        return ended, terminated | truncated | at_horizon

    def _reset(self, env: Any, seed: int) -> tuple[Any, Mapping[str, Any]]:
        with user_errors("The environment's reset"):
            result = env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise InputError("The environment's reset must return (observation, info).")
        return result

    def _step(self, env: Any, action: Any, before: Any) -> tuple[Any, ...]:
        result, options = env.step(action), self._options
        if not isinstance(result, tuple) or len(result) not in (5, 6):
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                "info), or those with the cost after the reward."
            )
        observation, reward, *given, terminated, truncated, info = result
        if callable(options.cost):
            with user_errors("The function in env.cost"):
                cost = options.cost(before, action, observation, info)
        elif options.cost == "none":
            cost = 0.0
        elif given:
            cost = given[0]
        elif options.cost_key in info:
            cost = info[options.cost_key]
        else:
            raise InputError(
                f"The environment reports no cost: step {self._time + 1}'s info has no "
                f"'{options.cost_key}' (its keys: {list(info)}). Put it there at every step, "
                "name another key with env.cost_key, give env.cost=file.py:function, or say "
                "env.cost=none."
            )
        signals = self._number("reward", reward), self._number("cost", cost)
        return observation, info, *signals, bool(terminated), bool(truncated)

    def _number(self, name: str, value: Any) -> float:
        try:
            number = float(value.item() if isinstance(value, np.ndarray) else value)
        except (TypeError, ValueError):
            number = np.nan
        if not isfinite(number):
            shown = (
                "NaN" if isinstance(value, float | np.floating) and np.isnan(value) else repr(value)
            )
            raise InputError(
                f"The environment's {name} at step {self._time + 1} is {shown}. "
                "It must be one finite number."
            )
        return number

    def _look(self, observations: Any, infos: Any, over: Any) -> tuple[Array, Array]:
        going = [one for one, gone in zip(observations, over, strict=True) if not gone]
        self._infos = [info for info, gone in zip(infos, over, strict=True) if not gone]
        # An environment may reuse its array, and a cost function wants it as it was.
        self._seen = deepcopy(going) if callable(self._options.cost) else going
        described = map(self._describe, observations) if self._options.features else observations
        rows = self.task.layout.flatten(list(described), len(over))
        allowed = np.ones((len(over), len(self.task.actions)), bool)
        if self.task.mask_key:
            for i, seen in enumerate(zip(self._running, observations, infos, strict=True)):
                mask = self._mask(*seen)
                if mask is not None and np.shape(mask) == allowed[i].shape and np.any(mask):
                    allowed[i] = mask
                elif not over[i]:
                    raise InputError(
                        f"The action mask after {self._time} steps is {mask!r}. It needs "
                        f"{allowed.shape[1]} entries at every step, at least one of them true."
                    )
        return rows, allowed

    def _describe(self, observation: Any) -> Any:
        assert self._options.features
        with user_errors("The function in env.features"):
            return np.asarray(self._options.features(observation), np.float32)

    def _mask(self, env: Any, observation: Any, info: Mapping[str, Any]) -> Any:
        for holder in observation, info:
            if isinstance(holder, Mapping) and self._options.mask_key in holder:
                return holder[self._options.mask_key]
        if not self._has_mask_method:
            return None
        with user_errors("The environment's action_masks"):
            return _attribute(env, "action_masks")()


def _attribute(env: Any, name: str) -> Any:
    return getattr(env, name, None) or getattr(getattr(env, "unwrapped", env), name, None)

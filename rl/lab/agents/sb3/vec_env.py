"""Our simulators as the library's environments: flat inputs with the clock, and one signal."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import loky  # noqa: F401  (registers its start method, which needs no importable __main__)
import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize

from rl.data.observations import Layout
from rl.data.task import Task
from rl.envs.base import Environment
from rl.errors import InputError
from rl.lab.agents.sb3.settings import ACHIEVED, DESIRED, Sb3
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.stepping import Stepper
from rl.models.controllers import INPUT_CLIP
from rl.models.features import plain_features
from rl.ops.seeds import derive
from rl.types import Array

INPUTS = "observation"
# The library's own guards against dividing by zero would swamp a task with small units.
PRIOR_COUNT, LEAST_VARIANCE = 1e-12, 1e-24


def goal_columns(layout: Layout, key: str) -> slice:
    index = [part.path for part in layout.parts].index((key,))
    first = sum(part.columns for part in layout.parts[:index])
    return slice(first, first + layout.parts[index].columns)


class SimulatorEnv(gym.Env[Any, Any]):
    """A worker process would lose an error's message, so this returns it in `info`."""

    def __init__(self, env: Environment, settings: Sb3, seed: int, goals: bool) -> None:
        self._stepper = Stepper(env.open(), seed, -(-settings.rows_kept() // settings.envs))
        self._task = task = self._stepper.simulator.task
        self._features, self._multiplier = plain_features(task), settings.multiplier
        self._goals = {key: goal_columns(task.layout, key) for key in (ACHIEVED, DESIRED) * goals}
        self._error: str | None = None
        box, actions = partial(gym.spaces.Box, -np.inf, np.inf), len(task.actions)
        self.observation_space = box((self._features.width,))
        if goals:
            parts = {key: box((at.stop - at.start,)) for key, at in self._goals.items()}
            self.observation_space = gym.spaces.Dict(parts | {INPUTS: self.observation_space})
        self.action_space = gym.spaces.Discrete(actions)
        if task.actions.continuous:
            self.action_space = gym.spaces.Box(-1, 1, (actions,))

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        """The stepper seeds each episode."""
        try:
            self._stepper.reset()
        except InputError as error:
            self._error = self._error or str(error)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            after = None if self._error else self._stepper.step(action.copy())
        except InputError as error:
            after, self._error = None, str(error)
        if after is None:
            return self._observe(), 0.0, False, False, {"error": self._error}
        signal = after.reward - self._multiplier * after.cost
        cut = after.over and not after.ended
        return self._observe(), signal, after.ended, cut, {"cost": after.cost}

    def action_masks(self) -> Array:
        return np.ones(len(self._task.actions), bool) if self._error else self._stepper.allowed[0]

    def compute_reward(self, achieved: Array, desired: Array, infos: Any) -> Array:
        """Another goal changes the reward, and never the cost."""
        shape = next(p.shape for p in self._task.layout.parts if p.path == (DESIRED,))
        goals = (goal.reshape(-1, *shape) for goal in (achieved, desired))
        try:
            rewards = self._stepper.simulator.goal_rewards(*goals)
        except InputError as error:
            rewards, self._error = np.zeros(len(infos)), str(error)
        if not self._multiplier:
            return rewards
        return rewards - self._multiplier * np.array([info["cost"] for info in infos])

    def call_stepper(self, method: str, *arguments: Any) -> Any:
        return getattr(self._stepper, method)(*arguments)

    def close(self) -> None:
        self._stepper.simulator.close()

    def _observe(self) -> Any:
        if self._error:
            return self.observation_space.sample()
        (inputs,) = self._features(self._stepper.rows, np.array((self._stepper.time,)))
        if not self._goals:
            return inputs
        return {INPUTS: inputs} | {key: inputs[at] for key, at in self._goals.items()}


class RunningMoments(RunningMeanStd):
    """Follows only some columns. Pixels, one-hots and the clock are of unit size already."""

    def __init__(self, width: int, followed: slice) -> None:
        super().__init__(PRIOR_COUNT, (width,))
        self._fixed = np.ones(width, bool)
        self._fixed[followed] = False

    def update(self, arr: Array) -> None:
        mean = arr.sum(axis=0, dtype=np.float64) / len(arr)
        self.update_from_moments(mean, np.square(arr - mean).sum(axis=0) / len(arr), len(arr))
        self.mean[self._fixed], self.var[self._fixed] = 0, 1


class NormalizedVecEnv(VecNormalize):
    def __init__(self, settings: Sb3, problem: OnlineProblem, task: Task, goals: bool) -> None:
        makers: list[Callable[[], Any]] = [
            partial(SimulatorEnv, problem.env, settings, derive(problem.seed, "play", i), goals)
            for i in range(settings.envs)
        ]
        apart = settings.subprocesses or (settings.envs > 1 and problem.eval_simulator.shares_state)
        vec_env: VecEnv = SubprocVecEnv(makers, "loky") if apart else DummyVecEnv(makers)
        super().__init__(
            vec_env,
            norm_obs=settings.normalize_observations,
            norm_reward=settings.normalize_rewards,
            clip_obs=INPUT_CLIP,
            clip_reward=np.inf,  # a clip would cut the penalty of a rare cost
            gamma=settings.discount,
            epsilon=LEAST_VARIANCE,
            norm_obs_keys=[INPUTS, DESIRED] if goals else None,
        )
        self.ret_rms.count = PRIOR_COUNT
        self.moments = {"returns": self.ret_rms}
        self._goal = goal_columns(task.layout, DESIRED) if goals else None
        if self.norm_obs:
            pixels = sum(count * size for count, size in task.layout.images)
            inputs = RunningMoments(
                plain_features(task).width, np.s_[pixels : task.layout.measured]
            )
            moments: dict[str, RunningMeanStd] = {INPUTS: inputs}
            if self._goal:
                moments[DESIRED] = RunningMoments(self._goal.stop - self._goal.start, np.s_[:])
            self.obs_rms = moments if goals else inputs  # type: ignore[assignment]
            self.moments |= moments

    def step_wait(self) -> Any:
        *_, infos = result = super().step_wait()
        for info in infos:
            if "error" in info:
                raise InputError(info["error"])
        return result

    def normalisation(self) -> Array | None:
        """[2, inputs]: each one's mean and standard deviation."""
        if not self.norm_obs:
            return None
        table = {
            key: np.array([moments.mean, np.sqrt(moments.var + self.epsilon)])
            for key, moments in self.moments.items()
        }
        if self._goal:
            table[INPUTS][:, self._goal] = table[DESIRED]
        return table[INPUTS]

    @property
    def reward_unit(self) -> float:
        return float(np.sqrt(self.ret_rms.var + self.epsilon)) if self.norm_reward else 1.0

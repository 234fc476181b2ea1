"""One adapter for all of the library's algorithms.

It calls `learn` for one stretch after another, each with its own seed, so that a run which
resumes from a checkpoint ends as an unbroken one does.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import (
    ActionNoise,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
)

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.errors import InputError
from rl.families.controllers import ControllerFamily
from rl.lab.agents.sb3 import state
from rl.lab.agents.sb3.networks import ACTIVATIONS, Extractor, check_finite, controller_of
from rl.lab.agents.sb3.settings import DESIRED, OffPolicy, OnPolicy, Sb3, WithSde
from rl.lab.agents.sb3.vec_env import NormalizedVecEnv, goal_columns
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.models.features import plain_features
from rl.models.schedule import linear_schedule
from rl.models.torch_defaults import torch_defaults
from rl.ops.process_state import keep_torch_to_one_thread
from rl.ops.seeds import derive
from rl.types import Array


class Sb3Agent(Agent):
    def __init__(self, settings: Sb3, problem: OnlineProblem) -> None:
        keep_torch_to_one_thread()
        self._settings, self._problem, self._task = settings, problem, problem.eval_simulator.task
        goals = isinstance(settings, OffPolicy) and settings.has_hindsight
        self._vec_env, self._loss = NormalizedVecEnv(settings, problem, self._task, goals), np.nan
        masked = "sb3_contrib:MaskablePPO" if self._task.mask_key else None
        with warnings.catch_warnings(), torch_defaults():
            warnings.simplefilter("ignore")  # advice in the library's terms, not the user's
            self.model: Any = resolve_name(masked or settings.algorithm)(
                "MultiInputPolicy" if goals else "MlpPolicy",
                self._vec_env,
                seed=derive(problem.seed, "weights") % 2**32,
                device=problem.device,
                **arguments_for(settings, self._task, lambda: self._steps),
            )
        self.model.train = torch_defaults()(self.model.train)
        self.model.set_logger(Logger(None, []))
        if problem.start:
            self.load_parameters(problem.start)

    @property
    def _steps(self) -> int:
        return int(self.model.num_timesteps) if hasattr(self, "model") else 0

    def train_until(self, until: int) -> None:
        settings, model = self._settings, self.model
        if isinstance(settings, OnPolicy):
            until -= until % (settings.rollout * settings.envs)
        elif isinstance(settings, OffPolicy) and self._problem.start:
            # The saved policy fills the replay, where the library would act at random.
            model.learning_starts, model.gradient_steps = 0, 0
            self._learn(min(until, warmup_of(settings, self._task)))
            model.gradient_steps = settings.gradient_steps
        self._learn(until)

    def _learn(self, until: int) -> None:
        if until <= self._steps:
            return
        model = self.model
        model.set_random_seed(derive(self._problem.seed, "stretch", self._steps) % 2**32)
        try:
            model.learn(until - self._steps, log_interval=None, reset_num_timesteps=False)
        except (EOFError, ConnectionError):
            raise InputError(
                "A simulator's worker process died, perhaps out of memory or in native code. "
                "Run with learner.subprocesses=false to see why."
            ) from None
        finally:
            check_finite(model.policy)
        logged = model.logger.name_to_value
        self._loss = logged.get("train/critic_loss", logged.get("train/value_loss", self._loss))

    def family(self) -> ControllerFamily:
        task, settings = self._task, self._settings
        controller = controller_of(self.model.policy, settings, task, self._vec_env)
        return ControllerFamily(task, np.array([settings.multipliers]), (controller,))

    def training_metrics(self) -> Point:
        optimizer = getattr(self.model, "critic", self.model.policy).optimizer
        updates = next((float(moments["step"]) for moments in optimizer.state.values()), 0.0)
        return {"updates": updates, "loss": float(self._loss)}

    def batch(self) -> Transitions:
        return concatenate(self._vec_env.env_method("call_stepper", "batch"))

    def parameters(self) -> dict[str, Array]:
        known = state.weights_of(self.model)
        for key, moments in self._vec_env.moments.items():
            known[f"moments.{key}"] = np.array(
                np.broadcast_arrays(moments.mean, moments.var, moments.count)
            )
        return known

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        state.set_weights(self.model, parameters)
        for key, moments in self._vec_env.moments.items():
            moments.mean, moments.var, counts = parameters[f"moments.{key}"].copy()
            moments.count = float(counts.max())

    def training_state(self) -> dict[str, Array]:
        arrays = nested("model", state.training_state_of(self.model))
        for i, env in enumerate(
            self._vec_env.env_method("call_stepper", "state") if self._steps else ()
        ):
            arrays |= nested(f"env{i}", env)
        return arrays | {"returns": self._vec_env.returns, "loss": np.array(self._loss)}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        state.set_training_state(self.model, under("model", saved))
        for i in range(self._settings.envs if self._steps else 0):
            self._vec_env.env_method("call_stepper", "restore", under(f"env{i}", saved), indices=i)
        self._vec_env.returns, self._loss = saved["returns"].copy(), float(saved["loss"])

    def close(self) -> None:
        with suppress(EOFError, ConnectionError):
            self._vec_env.close()
        for process in getattr(self._vec_env.venv, "processes", ()):
            process.terminate()
            process.join()


def warmup_of(settings: OffPolicy, task: Task) -> int:
    whole_episodes = settings.envs * (task.horizon or 0) * settings.has_hindsight
    return max(min(settings.warmup, settings.steps // 2), whole_episodes)


def arguments_for(settings: Sb3, task: Task, steps: Callable[[], int]) -> dict[str, Any]:
    """For the algorithm's constructor. Schedules follow `steps`, not one stretch's progress."""
    goals = isinstance(settings, OffPolicy) and settings.has_hindsight
    rate = settings.learning_rate
    final_rate = 0.0 if settings.learning_rate_schedule == "linear" else rate
    policy = settings.policy_arguments() | {
        "net_arch": list(settings.hidden),
        "activation_fn": ACTIVATIONS[settings.activation],
        "features_extractor_class": Extractor,
        "features_extractor_kwargs": {
            "features": plain_features(task),
            "activation": settings.activation,
            "goal": goal_columns(task.layout, DESIRED) if goals else None,
        },
    }
    if settings.uses_adam:
        guard = 1e-5 if isinstance(settings, OnPolicy) else 1e-8  # the library's own values
        policy["optimizer_kwargs"] = {"fused": True, "eps": guard}
    arguments: dict[str, Any] = settings.arguments() | {
        "learning_rate": lambda _: linear_schedule(rate, final_rate, steps(), settings.steps),
        "gamma": settings.discount,
        "policy_kwargs": policy,
    }
    if isinstance(settings, WithSde) and settings.use_sde:
        arguments |= {"use_sde": True, "sde_sample_freq": settings.sde_sample_freq}
    if isinstance(settings, OnPolicy):
        # Masked PPO divides by the spread of a minibatch's advantages, which for one is NaN.
        while task.mask_key and (settings.rollout * settings.envs) % arguments["batch_size"] == 1:
            arguments["batch_size"] += 1
        return arguments | {"n_steps": settings.rollout}
    assert isinstance(settings, OffPolicy)
    if goals:
        arguments["replay_buffer_class"] = HerReplayBuffer
        arguments["replay_buffer_kwargs"] = {
            "goal_selection_strategy": settings.hindsight,
            "n_sampled_goal": settings.hindsight_goals,
            "copy_info_dict": bool(settings.multiplier),
        }
    return arguments | {
        "buffer_size": settings.rows_kept(),
        "learning_starts": warmup_of(settings, task),
        "train_freq": (1, "episode") if settings.train_freq == "episode" else settings.train_freq,
        "action_noise": _noise(settings, len(task.actions), steps),
    }


class FallingNoise(ActionNoise):
    def __init__(self, width: int, size: Callable[[], float]) -> None:
        super().__init__()
        self._width, self._size = width, size

    def __call__(self) -> Array:
        return np.random.normal(0, self._size(), self._width).astype(np.float32)


def _noise(settings: OffPolicy, width: int, steps: Callable[[], int]) -> ActionNoise | None:
    mean, size = np.zeros(width), settings.noise_size
    match settings.noise:
        case "normal":
            return NormalActionNoise(mean, mean + size)
        case "linear":
            return FallingNoise(width, lambda: linear_schedule(size, 0, steps(), settings.steps))
        case "ornstein_uhlenbeck":
            return OrnsteinUhlenbeckActionNoise(mean, mean + size)
    return None

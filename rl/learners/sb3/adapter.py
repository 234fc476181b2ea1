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
import torch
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
from rl.kinds import Array
from rl.learners.online import Point, Trainee, World
from rl.learners.sb3 import state
from rl.learners.sb3.algorithms import DESIRED, A2c, OffPolicy, OnPolicy, Sac, Sb3, WithSde
from rl.learners.sb3.lanes import Lanes, goal_columns
from rl.learners.sb3.networks import ACTIVATIONS, Extractor, check_finite, controller_of
from rl.nets.features import plain_features
from rl.nets.schedule import falling
from rl.ops.seeds import derive
from rl.policy.team import Team

# The library starts at 1, which drowns normalised rewards for thousands of steps.
FIRST_ENTROPY_WEIGHT = 0.1


class Adapter(Trainee):
    def __init__(self, settings: Sb3, world: World) -> None:
        torch.set_num_threads(1)
        self._settings, self._world, self._task = settings, world, world.judge.task
        goals = isinstance(settings, OffPolicy) and settings.has_hindsight
        self._lanes, self._loss = Lanes(settings, world, self._task, goals), np.nan
        masked = "sb3_contrib:MaskablePPO" if self._task.mask_key else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # advice in the library's terms, not the user's
            self.model: Any = resolve_name(masked or settings.algorithm)(
                "MultiInputPolicy" if goals else "MlpPolicy",
                self._lanes,
                seed=derive(world.seed, "weights") % 2**32,
                device=world.device,
                **arguments_for(settings, self._task, lambda: self._steps),
            )
        self.model.set_logger(Logger(None, []))
        if world.start:
            self.recall(world.start)

    @property
    def _steps(self) -> int:
        return int(self.model.num_timesteps) if hasattr(self, "model") else 0

    def advance(self, until: int) -> None:
        settings, model = self._settings, self.model
        if isinstance(settings, OnPolicy):
            until -= until % (settings.rollout * settings.envs)
        elif isinstance(settings, OffPolicy) and self._world.start:
            # The saved policy fills the replay, where the library would act at random.
            model.learning_starts, model.gradient_steps = 0, 0
            self._learn(min(until, warmup_of(settings, self._task)))
            model.gradient_steps = settings.gradient_steps
        self._learn(until)

    def _learn(self, until: int) -> None:
        if until <= self._steps:
            return
        model = self.model
        model.set_random_seed(derive(self._world.seed, "stretch", self._steps) % 2**32)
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

    def family(self) -> Team:
        task, settings = self._task, self._settings
        controller = controller_of(
            self.model.policy, settings, plain_features(task), self._lanes, task.actions.continuous
        )
        return Team(task, np.array(settings.multipliers), (controller,))

    def readings(self) -> Point:
        optimizer = getattr(self.model, "critic", self.model.policy).optimizer
        updates = next((float(moments["step"]) for moments in optimizer.state.values()), 0.0)
        return {"updates": updates, "loss": float(self._loss)}

    def batch(self) -> Transitions:
        return concatenate(self._lanes.env_method("ask", "batch"))

    def knowledge(self) -> dict[str, Array]:
        known = state.weights_of(self.model)
        for key, moments in self._lanes.moments.items():
            known[f"moments.{key}"] = np.array(
                np.broadcast_arrays(moments.mean, moments.var, moments.count)
            )
        return known

    def recall(self, knowledge: Mapping[str, Array]) -> None:
        state.set_weights(self.model, knowledge)
        for key, moments in self._lanes.moments.items():
            moments.mean, moments.var, counts = knowledge[f"moments.{key}"].copy()
            moments.count = float(counts.max())

    def experience(self) -> dict[str, Array]:
        arrays = nested("model", state.experience_of(self.model))
        for i, lane in enumerate(self._lanes.env_method("ask", "state") if self._steps else ()):
            arrays |= nested(f"lane{i}", lane)
        return arrays | {"returns": self._lanes.returns, "loss": np.array(self._loss)}

    def relive(self, experience: Mapping[str, Array]) -> None:
        state.set_experience(self.model, under("model", experience))
        for i in range(self._settings.envs if self._steps else 0):
            self._lanes.env_method("ask", "restore", under(f"lane{i}", experience), indices=i)
        self._lanes.returns, self._loss = experience["returns"].copy(), float(experience["loss"])

    def close(self) -> None:
        with suppress(EOFError, ConnectionError):
            self._lanes.close()
        for process in getattr(self._lanes.venv, "processes", ()):
            process.kill()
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
    if not isinstance(settings, A2c):  # which uses RMSprop
        guard = 1e-5 if isinstance(settings, OnPolicy) else 1e-8  # the library's own values
        policy["optimizer_kwargs"] = {"fused": True, "eps": guard}
    arguments = {name: getattr(settings, name) for name in settings.passed} | {
        "learning_rate": lambda _: falling(rate, final_rate, steps(), settings.steps),
        "gamma": settings.discount,
        "policy_kwargs": policy,
    }
    if isinstance(settings, WithSde) and settings.use_sde:
        arguments |= {"use_sde": True, "sde_sample_freq": settings.sde_sample_freq}
    if isinstance(settings, Sac):
        auto = settings.ent_coef == "auto"
        arguments["ent_coef"] = f"auto_{FIRST_ENTROPY_WEIGHT}" if auto else settings.ent_coef
    if isinstance(settings, OnPolicy):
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
            return FallingNoise(width, lambda: falling(size, 0, steps(), settings.steps))
        case "ornstein_uhlenbeck":
            return OrnsteinUhlenbeckActionNoise(mean, mean + size)
    return None

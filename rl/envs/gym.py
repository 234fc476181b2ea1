"""Any Gymnasium environment, registered or in the user's own file."""

import inspect
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import gymnasium
from annotated_types import Ge, Le
from gymnasium.envs.registration import EnvSpec

from rl.envs import user_code
from rl.envs.base import Environment, Simulator
from rl.envs.gym_simulator import GymOptions, GymSimulator
from rl.envs.spaces import IMAGE_SIZE
from rl.errors import InputError, suggestion
from rl.types import MAX_HORIZON, Horizon


@dataclass(frozen=True)
class Gym(Environment):
    batched: ClassVar[bool] = False

    id: str  # a registered id, module:Class or path/to/file.py:Class
    kwargs: dict[str, Any] = field(default_factory=dict)
    horizon: Horizon | None = None  # by default, the environment's own time limit
    continuing: bool = False  # the horizon only cuts an endless, discounted task
    cost: str = "reported"  # or none, or a function of (observation, action, next one, info)
    cost_key: str = "cost"
    max_cost: float | None = None  # the most an episode can cost; makes certificates exact
    features: str | None = None  # a function from an observation to numbers
    mask_key: str = "action_mask"
    image_size: Annotated[int, Ge(8), Le(256)] = IMAGE_SIZE
    copies: Annotated[int, Ge(1), Le(1024)] = 32  # instances that one process steps together

    def open(self, render: bool = False) -> Simulator:
        spec = self._registration()
        kwargs = dict(self.kwargs)
        if render:
            kwargs |= self._render_arguments(spec)
        first = self._make(spec, kwargs)
        # A function that calls gymnasium.make returns an environment that knows its own limit.
        horizon = self.horizon or getattr(
            spec or getattr(first, "spec", None), "max_episode_steps", None
        )
        if horizon and horizon > MAX_HORIZON:
            raise InputError(
                f"{self.id} runs for {horizon:,} steps. Set env.horizon, up to {MAX_HORIZON:,}."
            )
        if self.continuing and not horizon:
            raise InputError("env.continuing needs env.horizon, to say where episodes are cut.")
        options = GymOptions(
            cost=self.cost if self.cost in ("reported", "none") else user_code.load(self.cost),
            cost_key=self.cost_key,
            max_cost=0.0 if self.cost == "none" else self.max_cost,
            features=user_code.load(self.features) if self.features else None,
            features_name=self.features and Path(self.features).name,
            mask_key=self.mask_key,
            image_size=self.image_size,
            horizon=horizon,
            continuing=self.continuing,
        )
        return GymSimulator(first, lambda: self._make(spec, kwargs), options, self.copies, render)

    def files(self) -> list[Path]:
        sources = [user_code.file_of(name) for name in (self.id, self.cost, self.features or "")]
        if spec := self._registration():
            maker = spec.entry_point
            sources.append(user_code.file_of(maker) if isinstance(maker, str) else _source(maker))
        return [source for source in sources if source] + _files_named_in(self.kwargs)

    def _registration(self) -> EnvSpec | None:
        """The id's entry in Gymnasium's registry, or None where it names a class."""
        if isinstance(self.id, user_code.InMemory):
            return self.id.value if isinstance(self.id.value, EnvSpec) else None
        source, _, name = self.id.rpartition(":")
        if source:
            module = user_code.import_module(source)
            if name not in gymnasium.registry or hasattr(module, name):
                return None
        if name.endswith(".py"):
            raise InputError(f"env.id names a file but no class. Write env.id={name}:YourClass.")
        if not source and name.startswith(("MiniGrid-", "BabyAI-")):
            raise InputError(f"For {name}, write env=minigrid in place of env=gym.")
        if name not in gymnasium.registry:
            raise InputError(
                f"No environment is registered as '{name}'.{suggestion(name, gymnasium.registry)} "
                "For your own, write env.id=path/to/file.py:Class; for one that a package "
                "registers, env.id=package:Id."
            )
        return gymnasium.registry[name]

    def _make(self, spec: EnvSpec | None, kwargs: dict[str, Any]) -> Any:
        with user_code.user_errors(f"Making {self.id}"):
            if spec is None:
                return user_code.load(self.id)(**kwargs)
            # We keep the time ourselves. Gymnasium's limit and checker refuse six-value steps.
            unlimited = replace(spec, max_episode_steps=None)
            return gymnasium.make(unlimited, disable_env_checker=True, **kwargs)

    def _render_arguments(self, spec: EnvSpec | None) -> dict[str, str]:
        # With the "dummy" driver, highway-env draws only black.
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        plain = self._make(spec, self.kwargs)
        modes = getattr(plain, "metadata", {}).get("render_modes", ())
        mode = next((mode for mode in ("rgb_array", "ansi") if mode in modes), None)
        if mode is None:
            return {}
        if spec is None:
            takes = inspect.signature(user_code.load(self.id)).parameters
            if "render_mode" not in takes and all(p.kind != p.VAR_KEYWORD for p in takes.values()):
                return {}
        return {"render_mode": mode}


def _source(maker: Any) -> Path | None:
    file = getattr(inspect.getmodule(maker), "__file__", None)
    return Path(file) if file else None


def _files_named_in(value: Any) -> list[Path]:
    if isinstance(value, dict):
        return _files_named_in(list(value.values()))
    if isinstance(value, list):
        return [path for item in value for path in _files_named_in(item)]
    return [Path(value)] if isinstance(value, str) and os.path.isfile(value) else []

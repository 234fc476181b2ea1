"""A Gymnasium `VectorEnv`, read copy by copy, whichever conventions it follows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from rl.data.actions import Actions
from rl.data.copies import copied
from rl.data.extras import info_of
from rl.data.generators import reseed
from rl.data.object_graph import State
from rl.envs.copying import layers_of
from rl.envs.gym_options import GymOptions
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.types import Array

# Where one that starts the next episode in the same step puts the last of the one that has ended.
FINAL_OBSERVATION_KEYS = "final_obs", "final_observation", "terminal_observation"
FINAL_INFO_KEY = "final_info"


class Batch:
    """What a copy does after its episode's end is never read, so no autoreset mode matters."""

    def __init__(self, env: VectorEnv[Any, Any, Any], options: GymOptions) -> None:
        self.env = env
        self.size: int = env.num_envs
        self.options = options
        self.core: Any = env.unwrapped
        # Gymnasium's own hold single environments. Their mode is right even if metadata is not.
        self.has_singles = isinstance(self.core, SyncVectorEnv | AsyncVectorEnv)
        mode = env.metadata.get("autoreset_mode")
        if self.has_singles:
            mode = vars(self.core)["autoreset_mode"]
        self.declared_mode = getattr(mode, "value", mode)
        self.restarts_by_hand = self.declared_mode == AutoresetMode.DISABLED.value
        self.generators: list[Any] = []  # those that its reset leaves unseeded
        self.plays_one_single = False  # the other places of a `SyncVectorEnv` only echo the first
        self.masks: list[Any] | None = None
        self.over = np.zeros(self.size, bool)  # in the latest step
        self._mask_method = self._find_mask_method()
        self._singles: list[Any] = []

    @property
    def has_mask_method(self) -> bool:
        return self._mask_method is not None

    def state(self) -> State:
        return self.options.state_around(self.env)

    def reset(self, seed: int | list[int] | None) -> None:
        if seed is not None:
            first = seed if isinstance(seed, int) else seed[0]
            reseed(self.generators, first)
            if self.plays_one_single:  # the singles may differ, so each gets its turn
                chosen = _Recorded(self.core.envs[first % self.size])
                self._singles = [chosen, *[_Echo(chosen)] * (self.size - 1)]
        with self._calling("reset"):
            self.observations, self.infos = self.env.reset(seed=seed)  # type: ignore[arg-type]
        self.over = np.zeros(self.size, bool)
        self.masks = self._read_masks() if self._mask_of(0, self._by_method()) is not None else None

    def restart_finished(self) -> None:
        """Some refuse to step a copy whose episode is over."""
        if not (self.restarts_by_hand and self.over.any()):
            return
        with self._calling("reset"):
            self.observations, self.infos = self.env.reset(options={"reset_mask": self.over.copy()})
        if self.masks:
            masks = zip(self.over, self._read_masks(), self.masks, strict=True)
            self.masks = [new if is_new else old for is_new, new, old in masks]

    def step(self, actions: Actions, numbers: Array) -> None:
        stacked = actions.stacked(numbers)
        if isinstance(stacked, np.ndarray) and self.env.action_space.dtype is not None:
            stacked = stacked.astype(self.env.action_space.dtype)
        with self._calling("step"):
            result: tuple[Any, ...] = self.env.step(stacked)
        if len(result) not in (5, 6):
            raise InputError(
                "The VectorEnv's step must return (observations, rewards, terminations, "
                "truncations, infos), or those with the costs after the rewards."
            )
        self.observations, *self.signals, terminated, truncated, self.infos = result
        self.terminated = np.array(terminated, bool)
        self.truncated = np.array(truncated, bool)
        self.over = self.terminated | self.truncated
        self._check_cost_is_by_copy()
        self.masks = self.masks and self._read_masks()

    def allowed(self, actions: Actions) -> Array:
        """[copies, actions]. A copy with no usable mask, as after its end, may take any."""
        allowed = np.ones((self.size, len(actions)), bool)
        for row, mask in zip(allowed, self.masks or (), strict=False):
            flags = actions.allowed_by(mask)
            if flags.shape == row.shape and flags.any():
                row[:] = flags
        return allowed

    def start_of(self, place: int) -> tuple[Any, dict[str, Any]]:
        """What one copy's reset would have returned."""
        observation = _observation_of(self.env.single_observation_space, self.observations, place)
        return observation, info_of(self.infos, place, self.size)

    def step_of(self, place: int) -> tuple[Any, ...]:
        """What one copy's step would have returned."""
        observation, info = self.start_of(place)
        if self.over[place]:
            finals = (info[key] for key in FINAL_OBSERVATION_KEYS if info.get(key) is not None)
            observation = next(finals, observation)
            final_info = info.get(FINAL_INFO_KEY)
            info = {**info, **final_info} if isinstance(final_info, Mapping) else info
        signals = (each[place] for each in self.signals)
        return observation, *signals, self.terminated[place], self.truncated[place], info

    def has_final_observation(self, place: int) -> bool:
        info = info_of(self.infos, place, self.size)
        return any(info.get(key) is not None for key in FINAL_OBSERVATION_KEYS)

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        """For one call, Gymnasium's own merge their infos without loss, and may play one single."""
        replaced = {"_add_info": partial(_add_whole_info, self.core)} if self.has_singles else {}
        if self._singles:
            replaced["envs"] = self._singles  # type: ignore[assignment]
        attributes = vars(self.core)
        before = {name: attributes[name] for name in replaced if name in attributes}
        attributes.update(replaced)
        try:
            with user_errors(f"The environment's {method}"):
                yield
        finally:
            for name in replaced:
                del attributes[name]
            attributes.update(before)

    def _find_mask_method(self) -> Any:
        for layer in layers_of(self.env):
            if hasattr(layer, "action_masks"):
                return layer.action_masks
        if self.has_singles and all(self.core.call("has_wrapper_attr", "action_masks")):
            return partial(self.core.call, "action_masks")
        return None

    def _by_method(self) -> Any:
        if self._mask_method is None:
            return None
        with self._calling("action_masks"):
            masks = self._mask_method()
        if len(masks) != self.size:
            raise InputError("The VectorEnv's action_masks must return a mask for each copy.")
        return masks

    def _read_masks(self) -> list[Any]:
        by_method = self._by_method()
        return [copied(self._mask_of(place, by_method)) for place in range(self.size)]

    def _mask_of(self, place: int, by_method: Any) -> Any:
        for holder in self.start_of(place):
            if isinstance(holder, Mapping) and self.options.mask_key in holder:
                return holder[self.options.mask_key]
        return None if by_method is None else by_method[place]

    def _check_cost_is_by_copy(self) -> None:
        if self.options.cost != "reported" or self.size == 1 or not isinstance(self.infos, Mapping):
            return
        for key in self.options.cost_key, *self.options.costs:
            cost = self.infos.get(key, 0)
            if not isinstance(cost, Mapping) and np.ndim(cost) == 0 and cost:
                raise InputError(
                    f"The VectorEnv's info['{key}'] is one number, {cost}, for {self.size} copies. "
                    "Give an array with each copy's cost."
                )


class _Recorded:
    """A single environment that keeps what it last returned."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.latest: dict[str, Any] = {}

    def reset(self, **arguments: Any) -> Any:
        self.latest["reset"] = self._env.reset(**arguments)
        return self.latest["reset"]

    def step(self, action: Any) -> Any:
        self.latest["step"] = self._env.step(action)
        return self.latest["step"]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


class _Echo:
    """It fills a place in the batch, so that the batch's wrappers go on working."""

    def __init__(self, recorded: _Recorded) -> None:
        self._recorded = recorded

    def reset(self, **_: Any) -> Any:
        return self._recorded.latest["reset"]

    def step(self, _: Any) -> Any:
        return self._recorded.latest["step"]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._recorded, name)


def _add_whole_info(core: Any, infos: dict[str, Any], info: dict[str, Any], place: int) -> Any:
    """Gymnasium types each array by its first value, which would cut 0.4 to 0 after an int."""
    for key, value in info.items():
        array = infos.get(key)
        is_number = isinstance(value, int | float | np.number | np.bool_ | np.ndarray)
        if is_number and isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            wide = np.promote_types(array.dtype, np.asarray(value).dtype)
            infos[key] = array.astype(wide, copy=False)
    return type(core)._add_info(core, infos, info, place)


def _observation_of(space: Space[Any], observations: Any, place: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _observation_of(part, observations[key], place) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        pairs = zip(space, observations, strict=True)
        return tuple(_observation_of(part, values, place) for part, values in pairs)
    return observations[place]

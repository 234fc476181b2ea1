"""The API of Gym before 0.26, and Gym's own spaces, read as Gymnasium's."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl.errors import InputError


def reset_takes_seed(env: Any) -> bool:
    """An old wrapper passes any argument on, so the environment inside it has a say."""
    return all(_takes_seed(each.reset) for each in (env, getattr(env, "unwrapped", env)))


def as_start(result: Any) -> tuple[Any, Mapping[str, Any]]:
    """The observation and the info, from a reset that may have returned only the first."""
    is_pair = isinstance(result, tuple) and len(result) == 2
    if is_pair and isinstance(result[1], Mapping):
        return result
    if result is None or (is_pair and result[1] is None):
        raise InputError("The environment's reset must return (observation, info).")
    return result, {}


def as_step(result: Any) -> tuple[Any, ...]:
    """Five values, or six with a cost, from a step that may have returned the old four."""
    if isinstance(result, tuple) and len(result) in (5, 6):
        return result
    if isinstance(result, tuple) and len(result) == 4 and isinstance(result[3], Mapping):
        observation, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info
    raise InputError(
        "The environment's step must return (observation, reward, terminated, truncated, info), "
        "those with the cost after the reward, or old Gym's (observation, reward, done, info)."
    )


def as_gymnasium(space: Any) -> Any:
    """The same space as Gymnasium's. Anything that is no space of Gym's stays as it is."""
    kinds = (each for each in type(space).__mro__ if each.__module__.startswith("gym.spaces"))
    match getattr(next(kinds, None), "__name__", None):
        case "Box":
            dtype: Any = getattr(space, "dtype", None) or np.float32
            return spaces.Box(space.low.astype(dtype), space.high.astype(dtype), dtype=dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "MultiDiscrete" if hasattr(space, "nvec"):
            return spaces.MultiDiscrete(space.nvec)
        case "MultiDiscrete":  # the oldest have each choice's least and greatest option
            return spaces.MultiDiscrete(space.high - space.low + 1, start=space.low)
        case "Tuple":
            return spaces.Tuple(map(as_gymnasium, space.spaces))
        case "Dict":
            return spaces.Dict([(key, as_gymnasium(each)) for key, each in space.spaces.items()])
    return space


def _takes_seed(reset: Any) -> bool:
    try:
        parameters = inspect.signature(reset).parameters
    except (TypeError, ValueError):  # native code may not say
        return True
    return "seed" in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())

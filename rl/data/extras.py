"""What the user's code may be given beside an observation: the latest `info`, and the `env`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rl.errors import InputError

INFO = "info"
ENV = "env"
EXTRAS = INFO, ENV
COST_KEY = "cost"  # this and the next are the usual keys of an info
MASK_KEY = "action_mask"

Extras = Mapping[str, Any]  # one episode's, by those names


def in_words(names: Iterable[str]) -> str:
    """Some of those names, for a message."""
    return " and ".join(f"`{name}`" for name in names)


def as_arguments(names: Iterable[str]) -> str:
    """What follows the observation in a call of `act` that gives these."""
    return "".join(f", {name}={name}" for name in names)


def info_of_decision(info: Any, mask: Any) -> dict[str, Any]:
    """The info that a simulation's call of `decide` stands for, less its cost."""
    if not isinstance(info, Mapping | None):
        raise InputError(f"decide takes a dict as its info, and not {info!r:.80}.")
    return dict(info or {}) | ({} if mask is None else {MASK_KEY: mask})


def info_of(infos: Any, place: int, size: int) -> dict[str, Any]:
    """One copy's, of a VectorEnv's. A key with a leading underscore says who has its namesake."""
    if not isinstance(infos, Mapping):
        if not (isinstance(infos, Sequence | np.ndarray) and len(infos) == size):
            raise InputError("The VectorEnv's infos must be a dict of arrays, or a list of dicts.")
        return dict(infos[place])
    info = {}
    for key, value in infos.items():
        has_it = infos.get(f"_{key}")
        if str(key).startswith("_") or not (has_it is None or has_it[place]):
            continue
        if isinstance(value, Mapping):
            info[key] = info_of(value, place, size)
        elif isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            info[key] = value[place] if len(value) == size else value
        else:
            info[key] = value
    return info

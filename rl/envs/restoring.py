"""`env.restore`: attributes that episodes overwrite, put back as the constructor left them."""

import re
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from rl.data.ageing import fits
from rl.data.object_graph import items_of, refill, state_of
from rl.envs.copying import layers_of
from rl.errors import InputError, suggestion


class Snapshot:
    """Copies of some attributes of an environment, or of its wrappers."""

    def __init__(self, env: Any, names: Iterable[str]) -> None:
        self._holders = {name: _holder_of(env, name) for name in names}
        values = {name: getattr(holder, name) for name, holder in self._holders.items()}
        # A generator that was put back would give every episode the same luck.
        generators = [leaf.live for leaf in state_of(values).values() if leaf.kind == "generator"]
        self._shared = {id(each): each for each in (*layers_of(env), *generators)}
        try:
            self._values = deepcopy(values, dict(self._shared))
        except Exception as error:  # a handle to an engine may refuse in any way
            raise InputError(
                f"What env.restore names cannot be copied ({error}). Name fewer attributes, or "
                "set env.rebuild=true in its place."
            ) from None

    def restore(self) -> None:
        """Arrays and containers are refilled, since other objects may refer to them."""
        for name, value in deepcopy(self._values, dict(self._shared)).items():
            holder = self._holders[name]
            now = getattr(holder, name, None)
            if isinstance(now, np.ndarray) and now.flags.writeable and fits(value, now):
                np.copyto(now, value)
            elif type(now) is type(value) and type(now) in (list, dict, set):
                refill(now, items_of(value))
            else:
                setattr(holder, name, value)


def restorable(env: Any, blamed: Iterable[str]) -> tuple[str, ...]:
    """The attributes that hold the values of these names, as `env.restore` takes them."""
    known = {(type(layer).__name__, name) for layer in layers_of(env) for name in _names_of(layer)}
    starts = (re.match(r"(\w+)\.(\w+)", name) for name in blamed)
    return tuple(dict.fromkeys(start[2] for start in starts if start and start.groups() in known))


def _holder_of(env: Any, name: str) -> Any:
    layers = [*layers_of(env), getattr(env, "unwrapped", env)]
    for layer in reversed(layers):
        if name in _names_of(layer):
            return layer
    known = [each for layer in layers for each in _names_of(layer)]
    raise InputError(
        f"env.restore names '{name}', which the constructor does not set on the environment."
        f"{suggestion(name, known)}"
    )


def _names_of(layer: Any) -> list[str]:
    return list(getattr(layer, "__dict__", ()))

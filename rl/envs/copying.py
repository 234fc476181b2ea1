"""Copies of an environment object that the user made, where they can stand in for it."""

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence

from rl.envs.old_gym import reset_takes_seed

TRIAL_STEPS = 60


class Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The user's own object, which is theirs to close."""

    def close(self) -> None:
        pass


class _BorrowedOld:
    """The same for an object that is no `gymnasium.Env`, as one of old Gym is not."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def close(self) -> None:
        pass


class BorrowedVector(gymnasium.vector.VectorWrapper):
    """The same for a `VectorEnv`, which may hold processes, and so is never copied."""

    def close(self, **_: Any) -> None:
        pass


class _Original:
    """An environment that is sent and copied by its attributes.

    `EzPickle` would build it again from its constructor's arguments, and lose any later change.
    """

    def __init__(self, env: Any) -> None:
        self.env = env

    def __call__(self) -> Any:
        return (
            cloudpickle.loads(self.__getstate__()) if _is_rebuilt(self.env) else deepcopy(self.env)
        )

    def __getstate__(self) -> bytes:
        _ByAttributes(file := io.BytesIO()).dump(self.env)
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        self.env = cloudpickle.loads(state)


class _ByAttributes(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, EzPickle):
            return object.__new__, (type(value),), vars(value), None, None, _set_attributes
        return super().reducer_override(value)


def _set_attributes(holder: Any, attributes: dict[str, Any]) -> None:
    vars(holder).update(attributes)


def maker_for(env: Any, functions: list[Any]) -> tuple[Callable[[], Any], bool]:
    """A function that gives the environment, and whether it gives copies and not the original.

    A copy will not do if it cannot be made whole, if it plays otherwise than the original, or if
    one of `functions` reads the original.
    """
    if isinstance(env, gymnasium.vector.VectorEnv):
        return partial(BorrowedVector, env), False
    is_comparable = isinstance(env, gymnasium.Env) and reset_takes_seed(env)
    if is_comparable and not any(
        _refers_to(function, list(layers_of(env))) for function in functions
    ):
        with suppress(Exception):  # an engine may refuse in any way
            maker = _Original(_Original(env)())  # as it is now, before the trial plays it
            with closing(maker()) as first, closing(maker()) as second:
                # Where two copies differ as well, the seed does not decide an episode.
                usual, again, own = map(_trace, (first, second, env))
                if data_equivalence(usual, own) or not data_equivalence(usual, again):
                    return maker, True
    return partial(Borrowed if is_comparable else _BorrowedOld, env), False


def _trace(env: Any) -> tuple[Any, ...]:
    """What it returns for a few random actions, until any that it refuses."""
    (actions := deepcopy(env.action_space)).seed(0)
    results, over = list[Any](), True
    with suppress(Exception):
        for seed in range(TRIAL_STEPS):
            results.append(deepcopy(env.reset(seed=seed) if over else env.step(actions.sample())))
            over = not over and any(results[-1][-3:-1])
    return tuple(map(_without_objects, results))


def _without_objects(value: Any) -> Any:
    """Its numbers, since other objects are equal only to themselves."""
    if isinstance(value, dict | tuple | list):
        return tuple(map(_without_objects, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, int | float | np.generic | np.ndarray) else 0


def as_the_user_made(env: Any) -> Any:
    """The environment, less any wrappers of ours around it."""
    is_ours = type(env).__module__.startswith("rl.envs.") and "env" in vars(env)
    return as_the_user_made(env.env) if is_ours else env


def is_borrowed(env: Any) -> bool:
    """Whether every instance is the user's own object."""
    return isinstance(env, Borrowed | _BorrowedOld)


def layers_of(env: Any) -> Iterator[Any]:
    """Its wrappers, from the outermost in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper | _BorrowedOld):
        yield from layers_of(env.env)


def _is_rebuilt(env: Any) -> bool:
    return any(isinstance(layer, EzPickle) for layer in layers_of(env))


def _refers_to(function: Any, layers: list[Any]) -> bool:
    """Whether it can reach one of these objects, or a changeable attribute of one."""
    parts = [value for layer in layers for value in vars(layer).values() if _can_change(value)]
    targets, seen, found = set(map(id, layers + parts)), set[int](), list[Any]()

    class Search(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> Any:
            if id(value) in targets:
                found.append(value)
            elif inspect.isfunction(value) and id(value) not in seen:
                seen.add(id(value))
                if value.__module__ == getattr(function, "__module__", value.__module__):
                    variables = inspect.getclosurevars(value)
                    waiting.extend((*variables.nonlocals.values(), *variables.globals.values()))
            return 0 if found else None

    for value in (waiting := [function]):
        with suppress(Exception):  # what cannot be sent may still have been searched in part
            Search(io.BytesIO()).dump(value)
    return bool(found)


def _can_change(value: Any) -> bool:
    fixed = gymnasium.Space, gymnasium.envs.registration.EnvSpec, type
    is_holder = isinstance(value, list | dict | set) or hasattr(value, "__setitem__")
    return (is_holder or hasattr(value, "__dict__")) and not isinstance(value, fixed)

"""Whether an environment is the one that an agent saw, with the wrappers that it was trained in.

Acting must not need Gymnasium, so spaces and wrappers are known by their attributes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rl.data.words import listed
from rl.errors import InputError

CHANGING = {"ObservationWrapper", "ActionWrapper", "FrameStackObservation"}
REMEDY = (
    "Give the environment inside the same wrappers as in training. If the difference is meant, "
    "give a function that calls agent.predict."
)


def changing_wrappers(env: Any) -> set[str]:
    """The names of the Gymnasium wrappers around `env` that change what is seen or done."""
    return {
        type(layer).__name__
        for layer in _layers_of(env)
        if any(base.__name__ in CHANGING for base in type(layer).__mro__)
    }


def check_wrappers(trained_in: set[str], env: Any) -> None:
    """Refuse an environment that lacks one of the wrappers with these names."""
    if missing := trained_in - changing_wrappers(env):
        raise InputError(
            f"The agent was trained inside {listed(sorted(missing))}, which this environment "
            f"lacks. {REMEDY}"
        )


def check_bounds(what: str, agents_spaces: Sequence[Any], space: Any) -> None:
    """Refuse a space that has the shape of some of the agent's, and the bounds of none of those."""
    bounds = _bounds_of(space)
    alike = [each for each in agents_spaces if _bounds_of(each).shape == bounds.shape]
    if alike and not any(np.allclose(_bounds_of(each), bounds) for each in alike):
        raise InputError(
            f"The agent's {what} are {alike[0]}, and the environment's are {space}. {REMEDY}"
        )


def _layers_of(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def _bounds_of(space: Any) -> np.ndarray:
    """[2, ...]: a Box's least and greatest values, or those of all the Boxes in a Dict."""
    members = getattr(space, "spaces", None)
    if isinstance(members, Mapping):
        parts = (_bounds_of(members[key]).reshape(2, -1) for key in sorted(members))
        return np.hstack([np.zeros((2, 0)), *parts])
    if hasattr(space, "low"):
        return np.array([space.low, space.high], float)
    return np.zeros((2, 0))

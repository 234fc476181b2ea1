"""An action from the user's code, checked against the space and numbered as learners do."""

from collections.abc import Callable
from functools import cache, partial, reduce
from operator import getitem
from typing import Any

import numpy as np

from rl.data.actions import Actions
from rl.data.words import folded, listed

ROUNDING = 1e-6  # a share of an amount's range, by which a float32 bound may be passed


@cache
def reader_for(actions: Actions) -> Callable[[Any], Any]:
    """A function from one action to its number or row. It gives None outside the space."""
    if actions.continuous:
        return partial(_row, actions, *np.array([actions.low, actions.high]))
    values = actions.decode(np.arange(len(actions))).reshape(len(actions), -1).tolist()
    known: dict[Any, int] = {folded(name): i for i, name in enumerate(actions.names)}
    for i, value in enumerate(values):
        known[tuple(value) if value[1:] else value[0]] = i
        known.setdefault(folded(value[0]) if actions.values else (), i)
    known.pop((), None)
    return partial(_number, known)


def space_in_words(actions: Actions) -> str:
    """The actions, or the ranges of their numbers, for an error message."""
    if not actions.continuous:
        return listed(map(str, actions.each(np.arange(len(actions)))), 12)
    ranges = (
        f"{'a whole number' if whole else 'a number'} from {low:g} to {high:g}"
        for low, high, whole in zip(actions.low, actions.high, actions.is_whole, strict=True)
    )
    paths = [list(part.path) for part in actions.parts if part.path]
    words = listed(ranges, 6)
    return f"{words}, at {listed(map(str, paths))}" if paths else words


def _number(known: dict[Any, int], action: Any) -> int | None:
    try:
        return known[action]
    except (KeyError, TypeError):
        if isinstance(action, str):
            return known.get(folded(action))
    try:
        values = np.asarray(action).ravel().tolist()
        return known.get(tuple(values) if len(values) != 1 else values[0])
    except (TypeError, ValueError, RuntimeError):
        return None


def _row(actions: Actions, low: Any, high: Any, action: Any) -> Any:
    try:
        leaves = [np.ravel(reduce(getitem, part.path, action)) for part in actions.parts]
        values = np.hstack(leaves or [np.ravel(action)]).astype(float, casting="same_kind")
    except (LookupError, TypeError, ValueError, RuntimeError):
        return None
    slack = ROUNDING * (high - low)
    if len(values) != len(low) or not ((low - slack <= values) & (values <= high + slack)).all():
        return None
    if (values % 1)[actions.is_whole].any():
        return None
    return actions.encode(values[None])[0].clip(-1, 1)

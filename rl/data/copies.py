"""Copies of what passes between us and the user's code, either of which may change it in place."""

from copy import copy, deepcopy
from typing import Any

import numpy as np

UNCHANGING = frozenset({int, float, bool, str, bytes, type(None)})
NUMPY_SCALARS = np.number, np.bool_


def copied(value: Any, objects: bool = True) -> Any:
    """A copy that shares no array or container with `value`.

    Without `objects`, other objects are shared, since an `info` may hold a whole engine.
    """
    kind = type(value)
    if kind in UNCHANGING:
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    if isinstance(value, NUMPY_SCALARS):
        return value
    if isinstance(value, dict):
        result = {} if kind is dict else copy(value)
        for key, item in value.items():
            result[key] = copied(item, objects)
        return result
    if kind in (list, tuple):
        return kind(copied(item, objects) for item in value)
    if not (objects or hasattr(kind, "__array__")):
        return value
    try:
        return deepcopy(value)
    except Exception:  # a handle to an engine may refuse in any way
        return value

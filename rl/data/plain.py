"""Observations and the user's values as JSON, and back, with their types and without any pickle."""

from collections import deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from rl.data.rows import Row


def to_plain(value: Any) -> Any:
    """A value as JSON can hold it. Objects of other types than these raise a TypeError."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return {"array": [str(value.dtype), to_plain(value.tolist())], "scalar": np.isscalar(value)}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, list):
        return list(map(to_plain, value))
    if isinstance(value, Mapping):
        pairs = [to_plain(list(pair)) for pair in value.items()]
        return {"row" if isinstance(value, Row) else "dict": pairs}
    if isinstance(value, deque):
        return {"deque": [to_plain(list(value)), value.maxlen]}
    if type(value) in (tuple, set):
        return {type(value).__name__: to_plain(list(value))}
    if isinstance(value, datetime):
        return {"date": value.isoformat()}
    raise TypeError(f"a {type(value).__name__}")


def from_plain(plain: Any) -> Any:
    """The value that `to_plain` was given."""
    if isinstance(plain, list):
        return list(map(from_plain, plain))
    if not isinstance(plain, dict):
        return plain
    if "array" in plain:
        dtype, values = plain["array"]
        return np.array(from_plain(values), dtype)[() if plain["scalar"] else ...]
    ((kind, content),) = plain.items()
    return MAKERS[kind](from_plain(content))


MAKERS: dict[str, Any] = {"float": float, "row": Row, "dict": dict, "tuple": tuple, "set": set}
MAKERS |= {"deque": lambda given: deque(*given), "date": datetime.fromisoformat}

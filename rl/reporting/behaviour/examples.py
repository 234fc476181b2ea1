"""An observation for the report's code, written out as Python."""

from typing import Any

import numpy as np

from rl.data.observations import Part
from rl.data.rows import observations_from
from rl.data.transitions import Transitions
from rl.types import Array

MAX_NUMBERS, MAX_ROWS = 100, 2000


def example_of(batch: Transitions) -> str | None:
    """A simulator's first, or for a table each column's usual value, which is nobody's own row."""
    layout = batch.task.layout
    if batch.task.feature_function or layout.images or layout.measured > MAX_NUMBERS:
        return None
    row = batch.observation[:1]
    if layout.names:
        pieces = layout.pieces(batch.observation[:MAX_ROWS]).items()
        row = np.hstack([_usual(part, piece) for part, piece in pieces])[None]
    (observation,) = observations_from(layout, row)
    texts = {str(part.path[0]): "some text" for part in layout.texts}
    return repr(_plain(dict(observation) | texts if layout.names else observation))


def _usual(part: Part, piece: Array) -> Array:
    if part.kind == "categories":
        return np.array([np.bincount(piece[:, 0].astype(int)).argmax()])
    return np.sort(piece, axis=0)[len(piece) // 2]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        each = map(_plain, value.tolist() if isinstance(value, np.ndarray) else value)
        return tuple(each) if isinstance(value, tuple) else list(each)
    if isinstance(value, float):
        return None if np.isnan(value) else value if value.is_integer() else float(f"{value:.4g}")
    return value if isinstance(value, int | str) else str(value)

"""From observations to a network's inputs, as part of an ONNX graph."""

from typing import Any

import ndonnx as ndx
import numpy as np

from rl.data.observations import PATCH, Layout, Part
from rl.nets.features import Features
from rl.nets.network import Backend, Network, forward


def _silu(x: Any) -> Any:
    half = x * 0.5
    return half + half * ndx.tanh(half)


ONNX = Backend(
    lambda bias, x, weight: x @ ndx.asarray(weight) + ndx.asarray(bias),
    lambda columns: ndx.concat(list(columns), axis=1),
    ndx.reshape,
    {"relu": lambda x: ndx.maximum(x, 0.0), "silu": _silu, "tanh": ndx.tanh},
)


def run(network: Network, x: Any) -> Any:
    return forward(network.shape, network.weights, x, ONNX)


def lookup(table: Any, index: Any) -> Any:
    return ndx.take(ndx.asarray(np.asarray(table)), index, axis=0)


def observation_columns(layout: Layout) -> tuple[dict[str, Any], Any]:
    """A graph input for each part of an observation, and what `layout.expand` makes of them."""
    arguments, columns = {}, []
    for part in layout.parts:
        kind: Any = ndx.utf8 if part.labels else ndx.int64 if part.counts else ndx.float32
        kind = ndx.float64 if part.offsets else kind
        given = ndx.argument(shape=("n", *part.shape), dtype=ndx.uint8 if part.is_bytes else kind)
        arguments[".".join(map(str, ("observation", *part.path)))] = given
        if part.kind == "categories":
            columns += _one_hots(part, given)
        else:
            values = (
                given - ndx.asarray(np.reshape(part.offsets, part.shape)) if part.offsets else given
            )
            values = values.astype(ndx.float32)
            values = _patches(part, values) if part.kind == "image" else values
            columns.append(ndx.reshape(values, (-1, part.columns)))
    joined = ONNX.join(columns)
    return arguments, joined * refusing(ndx.sum((~ndx.isfinite(joined)).astype(ndx.int64), axis=1))


def refusing(flaws: Any) -> Any:
    """[n, 1] ones. A flaw indexes past their table, so the runtime raises rather than guesses."""
    return lookup(np.ones((1, 1), np.float32), flaws)


def network_inputs(features: Features, columns: Any, step: Any) -> Any:
    scaler, time = features.scaler, ndx.minimum(step, features.steps - 1)
    state = (columns - ndx.asarray(scaler.centre)) / ndx.asarray(scaler.spread)
    if features.encoder:
        state = run(features.encoder, state)
    return ONNX.join([state, lookup(features.clock, time)])


def _one_hots(part: Part, given: Any) -> list[Any]:
    flat, columns = ndx.reshape(given, (-1, part.columns)), []
    for i, (start, count) in enumerate(zip(part.starts, part.counts, strict=True)):
        known = np.array(part.labels) if part.labels else start + np.arange(count)
        one_hot = (flat[:, i : i + 1] == ndx.asarray(known[None])).astype(ndx.float32)
        columns.append(one_hot * refusing(1 - ndx.sum(one_hot, axis=1).astype(ndx.int64)))
    return columns


def _patches(part: Part, images: Any) -> Any:
    """As `Part.rows` does: a matrix on each side averages the pixels, and pads with zeros."""
    if len(part.shape) == 2:
        images = images[:, None, :, :]
    elif not part.channels_first:
        images = ndx.permute_dims(images, (0, 3, 1, 2))
    sides = part.shape[1:] if part.channels_first else part.shape[:2]
    height, width, channels = part.picture
    members = []
    for side, padded in zip(sides, (height, width), strict=True):
        edges = np.linspace(0, side, min(side, part.side_limit) + 1).astype(int)
        group = np.searchsorted(edges, np.arange(side), side="right") - 1
        members.append(np.eye(padded, dtype=np.float32)[group])
    down, across = members
    counts = np.maximum(np.outer(down.sum(axis=0), across.sum(axis=0)), 1)
    small = ndx.asarray(down.T.copy()) @ images @ ndx.asarray(across) / ndx.asarray(counts)
    grid = ndx.reshape(small, (-1, channels, height // PATCH, PATCH, width // PATCH, PATCH))
    grid = ndx.permute_dims(grid, (0, 2, 4, 3, 5, 1))
    return ndx.round(grid) if part.is_bytes else grid

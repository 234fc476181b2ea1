"""From observations to a network's inputs, as part of an ONNX graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ndonnx as ndx
import numpy as np
from ndonnx.extensions import static_map
from spox.opset.ai.onnx import v17 as operators

from rl.data.dates import DAY, weekday_and_hour
from rl.data.observations import PATCH, Layout, Part
from rl.deploy.onnx.texts import numbered_words
from rl.models.features import Features
from rl.models.network import Backend, Network, forward
from rl.types import Array

WEEKS_BEFORE_ANY_DATE = 200_000 * 7 * DAY  # added so that no runtime divides a negative number


def product(x: Any, matrix: Array) -> Any:
    """`x @ matrix` as one node. ndonnx's own guards against an empty matrix with a subgraph."""
    constant = ndx.asarray(np.ascontiguousarray(matrix))
    if not matrix.size:
        return x @ constant
    kind = ndx.result_type(x, constant)
    left, right = (each.astype(kind, copy=False).unwrap_spox() for each in (x, constant))
    return ndx.asarray(operators.matmul(left, right))


def _silu(x: Any) -> Any:
    half = x * 0.5
    return half + half * ndx.tanh(half)


ONNX = Backend(
    lambda bias, x, weight: product(x, weight) + ndx.asarray(bias),
    lambda columns: ndx.concat(list(columns), axis=1),
    ndx.reshape,
    {"relu": lambda x: ndx.maximum(x, 0.0), "silu": _silu, "tanh": ndx.tanh},
)


def run(network: Network, x: Any) -> Any:
    return forward(network.shape, network.weights, x, ONNX)


def lookup(table: Any, index: Any) -> Any:
    return ndx.take(ndx.asarray(np.asarray(table)), index, axis=0)


class Observation(NamedTuple):
    measured: Any  # [n, layout.measured], or None
    codes: list[Any]  # for each category, [n] positions
    counts: tuple[int, ...]
    checked: Any  # [n, 1] ones, which cannot be computed for a flawed row
    words: list[Any]  # for each text, [n, places] numbers in its vocabulary

    def expanded(self) -> Any:
        """As `Layout.expand` makes it."""
        one_hots = (
            (code[:, None] == ndx.asarray(np.arange(count)[None])).astype(ndx.float32)
            for code, count in zip(self.codes, self.counts, strict=True)
        )
        return ONNX.join([*[self.measured] * (self.measured is not None), *one_hots]) * self.checked


def observation_inputs(layout: Layout) -> tuple[dict[str, Any], Observation]:
    """A graph input for each part of an observation, and what `Layout.flatten` makes of them."""
    arguments, columns, codes, words = {}, [], [], []
    for part in layout.parts:
        name = ".".join(map(str, ("observation", *part.path)))
        if part.kind == "words":
            arguments[name] = ndx.argument(shape=("n",), dtype=ndx.utf8)
            words.append(numbered_words(part, arguments[name]))
            continue
        kind: Any = ndx.utf8 if part.labels else ndx.int64 if part.counts else ndx.float32
        kind = ndx.float64 if part.offsets else kind
        given = ndx.argument(shape=("n", *part.shape), dtype=ndx.uint8 if part.is_bytes else kind)
        arguments[name] = given
        if part.kind == "categories":
            codes += _codes(part, given)
        else:
            columns += _numbers(part, given)
    measured = ONNX.join(columns) if columns else None
    flaws = [code < 0 for code in (*codes, *(each[:, 0] for each in words))]
    if measured is not None:
        flaws.append(ndx.any(~ndx.isfinite(measured), axis=1))
    checked = refusing(sum(flaw.astype(ndx.int64) for flaw in flaws))
    return arguments, Observation(measured, codes, layout.counts, checked, words)


def _numbers(part: Part, given: Any) -> list[Any]:
    derived, gaps = [], None
    if part.fill is not None:
        given = ndx.where(gaps := ndx.isnan(given), part.fill, given)
    if part.dates:
        derived = weekday_and_hour(ndx.floor(given).astype(ndx.int64) + WEEKS_BEFORE_ANY_DATE)
    derived += [gaps] * part.has_gaps
    values = given - ndx.asarray(np.reshape(part.offsets, part.shape)) if part.offsets else given
    values = values.astype(ndx.float32)
    values = _patches(part, values) if part.kind == "image" else values
    return [
        ndx.reshape(values, (-1, part.columns - len(derived))),
        *(each.astype(ndx.float32)[:, None] for each in derived),
    ]


def by_action(layout: Layout, observation: Observation, sources: Sequence[float | str]) -> Any:
    """[n, actions], from a number or a table's column for each action."""
    numbers, columns = observation.measured.astype(ndx.float64), []
    for source in sources:
        at, offset = layout.place_of(source) if isinstance(source, str) else (0, source)
        columns.append(numbers[:, at : at + 1] * float(isinstance(source, str)) + float(offset))
    return ONNX.join(columns)


def refusing(flaws: Any) -> Any:
    """[n, 1] ones. A flaw indexes past their table, so the runtime raises rather than guesses."""
    return lookup(np.ones((1, 1), np.float32), flaws)


def network_inputs(features: Features, columns: Any, step: Any) -> Any:
    scaler, time = features.scaler, ndx.minimum(step, features.steps - 1)
    state = (columns - ndx.asarray(scaler.centre)) / ndx.asarray(scaler.spread)
    if features.encoder:
        state = run(features.encoder, state)
    return ONNX.join([state, lookup(features.clock, time)])


def _codes(part: Part, given: Any) -> list[Any]:
    """A value that the policy cannot take becomes -1."""
    if part.labels:
        known = {label: i for i, label in enumerate(part.labels)}
        known |= {word: int(part.coded(np.array([word], object))[0]) for word in part.spellings}
        known |= {"": int(part.fill)} if part.fill is not None and "" not in known else {}
        return [static_map(given, known, -1 if part.other is None else part.other)]
    flat = ndx.reshape(given, (-1, part.columns))
    codes = [flat[:, i] - start for i, start in enumerate(part.starts)]
    return [ndx.where(each < n, each, -1) for each, n in zip(codes, part.counts, strict=True)]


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

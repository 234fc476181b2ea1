"""Dense networks run as compiled loops, on tiles of rows that stay in the processor's cache."""

import numpy as np

from rl.models.compiled.common import F32, compiled, layer_at, sigmoid
from rl.types import Array

TILE = 96  # rows; set by hand for speed, and it changes no result


@compiled
def dense(flat: Array, widths: Array, relu: bool, x: Array) -> Array:
    """[n, inputs] to [n, outputs]. `flat` holds each layer's weight and then its bias.

    `widths` run from the inputs to the outputs.
    """
    depth = len(widths) - 1
    out = np.empty((len(x), widths[-1]), F32)
    spare = np.empty((2, min(TILE, len(x)) * widths[:-1].max()), F32)
    for first in range(0, len(x), TILE):
        values = x[first : first + TILE]
        rows = len(values)
        start = 0
        for d in range(depth):
            weight, bias = layer_at(flat, start, widths[d], widths[d + 1])
            start += weight.size + bias.size
            if d == depth - 1:
                z = out[first : first + rows]
            else:
                z = spare[d % 2, : rows * len(bias)].reshape(rows, len(bias))
            _affine(values, weight, bias, z)
            if d < depth - 1:
                _activate(z.reshape(-1), relu)
            values = z
    return out


@compiled
def _affine(x: Array, weight: Array, bias: Array, z: Array) -> None:
    if len(x) == 1:
        np.dot(x[0], weight, z[0])
    else:
        np.dot(x, weight, z)
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j] += bias[j]


@compiled
def _activate(z: Array, relu: bool) -> None:
    for j in range(len(z)):
        z[j] *= F32(z[j] > 0) if relu else sigmoid(z[j])


@compiled
def finish(q: Array, baseline: Array, time: Array, low: Array, high: Array) -> None:
    """Add each row's baseline to `q`, [n, actions, 2 * heads], and clamp it."""
    for i in range(q.shape[0]):
        base = baseline[time[i]]
        for a in range(q.shape[1]):
            for j in range(q.shape[2]):
                q[i, a, j] = min(max(q[i, a, j] + base[j], low[j]), high[j])


@compiled
def scaled(
    rows: Array, counts: Array, centre: Array, spread: Array, clock: Array, time: Array
) -> Array:
    """[n, inputs] from [n, columns] rows: scaled numbers, one-hot categories, and the clock."""
    measured = rows.shape[1] - len(counts)
    width = len(centre)
    inputs = np.zeros((len(rows), width + clock.shape[1]), F32)
    for i in range(len(rows)):
        for j in range(measured):
            inputs[i, j] = (F32(rows[i, j]) - centre[j]) / spread[j]
        start = measured
        for j in range(len(counts)):
            inputs[i, start + int(rows[i, measured + j])] = 1
            start += counts[j]
        for j in range(clock.shape[1]):
            inputs[i, width + j] = clock[time[i], j]
    return inputs


@compiled
def values_of_one(
    inputs: Array,
    time: int,
    flat: Array,
    widths: Array,
    relu: bool,
    baseline: Array,
    low: Array,
    high: Array,
    signals: int,
) -> Array:
    """`dense` and `finish` for one row: [actions, heads, signals]."""
    q = dense(flat, widths, relu, inputs).reshape(1, -1, len(low))
    finish(q, baseline, np.full(1, time), low, high)
    return q.reshape(q.shape[1], -1, signals)

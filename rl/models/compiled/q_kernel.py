"""The default Q regression (dense layers, squared error, AdamW) as one compiled loop.

These networks are so small that torch spends most of a step on dispatch, and on the outputs of
actions that were not taken. A test holds this loop to torch's result.
"""

from typing import Any

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

F = np.float32
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
TINY = F(1e-30)  # moments that fade below this would become slow subnormal numbers

compiled = njit(nogil=True, fastmath=True, error_model="numpy")


@njit(fastmath=True, error_model="numpy", inline="always")
def sigmoid(x: Any) -> Any:
    """Its exp is a series squared four times, which vectorises where a call to exp does not."""
    t = min(max(x, F(-16)), F(16)) * F(-1 / 16)
    e = F(1) + t * (F(1) + t * (F(1 / 2) + t * (F(1 / 6) + t * (F(1 / 24) + t * F(1 / 120)))))
    e *= e
    e *= e
    e *= e
    return F(1) / (F(1) + e * e)


@compiled
def _activate(z: Array, bias: Array, slope: Array, relu: bool) -> None:
    """Add the bias and apply ReLU or SiLU in place, noting the derivative."""
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j] += bias[j]
    values, slopes = z.reshape(-1), slope.reshape(-1)
    for j in range(len(values)):
        x = values[j]
        gate = F(x > 0) if relu else sigmoid(x)
        values[j], slopes[j] = x * gate, gate * (F(1) + x * (F(1) - gate))


@compiled
def layer_at(flat: Array, at: int, inputs: int, outputs: int) -> tuple[Array, Array]:
    end = at + inputs * outputs
    return flat[at:end].reshape(inputs, outputs), flat[end : end + outputs]


@compiled
def layer_gradient(x: Array, error: Array, weight: Array, bias: Array) -> None:
    np.dot(x.T, error, weight)
    bias[:] = 0
    for i in range(error.shape[0]):
        for j in range(error.shape[1]):
            bias[j] += error[i, j]


@compiled
def _heads(
    weights: Array, gradient: Array, x: Array, error: Array, bounds: Array, back: Array
) -> float:
    """The last layer, for rows sorted by action. `error` comes in as the targets.

    `weights` is [actions + 1, inputs + 1, outputs]: the last block is shared, the last row a bias.
    """
    gradient[:] = 0
    squares, share = 0.0, F(2 / error.size)
    for a in range(len(bounds) - 1):
        first, last = bounds[a], bounds[a + 1]
        if first == last:
            continue
        head = weights[a] + weights[-1]
        estimate, own, bias = np.dot(x[first:last], head[:-1]), error[first:last], head[-1]
        for i in range(own.shape[0]):
            row = F(0)
            for j in range(own.shape[1]):
                miss = estimate[i, j] + bias[j] - own[i, j]
                row += miss * miss
                own[i, j] = share * miss
            squares += float(row)
        layer_gradient(x[first:last], own, gradient[a, :-1], gradient[a, -1])
        _add(gradient[-1].reshape(-1), gradient[a].reshape(-1))
        np.dot(own, head[:-1].T, back[first:last])
    return squares / error.size


@compiled
def _add(total: Array, more: Array) -> None:
    for j in range(len(total)):
        total[j] += more[j]


@compiled
def _scale(values: Array, factors: Array) -> None:
    for j in range(len(values)):
        values[j] *= factors[j]


@compiled
def _gather(source: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = source[rows[i]]
        for j in range(len(row)):
            out[i, j] = row[j]


@compiled
def adamw(state: Array, gradient: Array, decay: Array, rate: float, step: int) -> None:
    weights, mean, square = state[0], state[1], state[2]
    stride, unbias = F(rate / (1 - BETA1**step)), F((1 - BETA2**step) ** -0.5)
    for j in range(len(gradient)):
        g = gradient[j]
        m = F(BETA1) * mean[j] + F(1 - BETA1) * g
        v = max(F(BETA2) * square[j] + F(1 - BETA2) * g * g, TINY)
        w = weights[j] * (F(1) - F(rate) * decay[j]) - stride * m / (
            np.sqrt(v) * unbias + F(EPSILON)
        )
        mean[j], square[j] = m if abs(m) > TINY else F(0), v
        weights[j] = w if abs(w) > F(1e-12) else F(0)


@compiled
def descend(
    state: Array,
    decay: Array,
    steps_done: int,
    widths: Array,
    relu: bool,
    inputs: Array,
    action: Array,
    targets: Array,
    batches: Array,
    rates: Array,
) -> float:
    """One step per row of `batches` on `state`, [3, parameters]: weights and Adam's moments.

    `widths` are those of the inputs and the hidden layers. Returns the mean loss.
    """
    weights, gradient = state[0], np.zeros(state.shape[1], F)
    size, depth, outputs = batches.shape[1], len(widths) - 1, targets.shape[1]
    starts = np.zeros(depth + 1, np.int64)
    for d in range(depth):
        starts[d + 1] = starts[d] + (widths[d] + 1) * widths[d + 1]
    head_weights = weights[starts[depth] :].reshape(-1, widths[depth] + 1, outputs)
    head_gradient = gradient[starts[depth] :].reshape(-1, widths[depth] + 1, outputs)
    values = [np.empty((size, width), F) for width in widths]
    slopes = [np.empty((size, width), F) for width in widths]
    errors = [np.empty((size, width), F) for width in widths]
    wanted, rows = np.empty((size, outputs), F), np.empty(size, np.int64)
    total = 0.0
    for s in range(len(batches)):
        bounds = _sort_by_action(batches[s], action, len(head_weights) - 1, rows)
        _gather(inputs, rows, values[0])
        _gather(targets, rows, wanted)
        for d in range(depth):
            weight, bias = layer_at(weights, starts[d], widths[d], widths[d + 1])
            np.dot(values[d], weight, values[d + 1])
            _activate(values[d + 1], bias, slopes[d + 1], relu)
        total += _heads(head_weights, head_gradient, values[depth], wanted, bounds, errors[depth])
        for d in range(depth - 1, -1, -1):
            _scale(errors[d + 1].reshape(-1), slopes[d + 1].reshape(-1))
            weight, bias = layer_at(gradient, starts[d], widths[d], widths[d + 1])
            layer_gradient(values[d], errors[d + 1], weight, bias)
            if d > 0:
                weight, _ = layer_at(weights, starts[d], widths[d], widths[d + 1])
                np.dot(errors[d + 1], weight.T, errors[d])
        adamw(state, gradient, decay, rates[s], steps_done + s + 1)
    return total / len(batches)


@compiled
def _sort_by_action(batch: Array, action: Array, actions: int, rows: Array) -> Array:
    """Fill `rows` with the batch in order of action, and return where each action begins."""
    bounds = np.zeros(actions + 2, np.int64)
    for row in batch:
        bounds[action[row] + 2] += 1
    for a in range(2, len(bounds)):
        bounds[a] += bounds[a - 1]
    for row in batch:
        rows[bounds[action[row] + 1]] = row
        bounds[action[row] + 1] += 1
    return bounds[:-1]

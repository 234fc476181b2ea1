"""The default Q regression (dense layers, squared error, AdamW) as one compiled loop.

These networks are so small that torch spends most of a step on dispatch, and on the outputs of
actions that were not taken. A test holds this loop to torch's result.
"""

import numpy as np

from rl.models.compiled.common import F32, activate, adamw_step, compiled, layer_at, linear_backward
from rl.types import Array


@compiled
def train(
    adam: Array,
    weight_decay: Array,
    steps_done: int,
    widths: Array,
    relu: bool,
    inputs: Array,
    action: Array,
    targets: Array,
    batches: Array,
    rates: Array,
) -> float:
    """`Trainer.fit`, in place on `adam`, [3, weights]: the weights and Adam's two moments.

    `weight_decay` is [weights], and `widths` are those of the inputs and the hidden layers.
    """
    weights = adam[0]
    gradient = np.zeros(len(weights), F32)
    batch_size = batches.shape[1]
    depth = len(widths) - 1
    outputs = targets.shape[1]
    starts = np.zeros(depth + 1, np.int64)
    for d in range(depth):
        starts[d + 1] = starts[d] + (widths[d] + 1) * widths[d + 1]
    heads = weights[starts[depth] :].reshape(-1, widths[depth] + 1, outputs)
    head_grads = gradient[starts[depth] :].reshape(-1, widths[depth] + 1, outputs)
    activations = [np.empty((batch_size, width), F32) for width in widths]
    slopes = [np.empty((batch_size, width), F32) for width in widths]
    grads = [np.empty((batch_size, width), F32) for width in widths]
    batch_targets = np.empty((batch_size, outputs), F32)
    rows = np.empty(batch_size, np.int64)
    total_loss = 0.0
    for step in range(len(batches)):
        bounds = _sort_by_action(batches[step], action, len(heads) - 1, rows)
        _gather(inputs, rows, activations[0])
        _gather(targets, rows, batch_targets)
        for d in range(depth):
            weight, bias = layer_at(weights, starts[d], widths[d], widths[d + 1])
            np.dot(activations[d], weight, activations[d + 1])
            activate(activations[d + 1], bias, slopes[d + 1], relu)
        total_loss += _head_loss_and_backward(
            heads, head_grads, activations[depth], batch_targets, bounds, grads[depth]
        )
        for d in range(depth - 1, -1, -1):
            _multiply(grads[d + 1].reshape(-1), slopes[d + 1].reshape(-1))
            weight_grad, bias_grad = layer_at(gradient, starts[d], widths[d], widths[d + 1])
            linear_backward(activations[d], grads[d + 1], weight_grad, bias_grad)
            if d > 0:
                weight, _ = layer_at(weights, starts[d], widths[d], widths[d + 1])
                np.dot(grads[d + 1], weight.T, grads[d])
        adamw_step(adam, gradient, weight_decay, rates[step], steps_done + step + 1)
    return total_loss / len(batches)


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


@compiled
def _head_loss_and_backward(
    heads: Array, head_grads: Array, x: Array, targets: Array, bounds: Array, x_grad: Array
) -> float:
    """The last layer's mean squared error and gradients, for rows that are sorted by action.

    `heads` is [actions + 1, inputs + 1, outputs]: the last block is shared, the last row a bias.
    The gradient by the outputs overwrites `targets`.
    """
    head_grads[:] = 0
    squares = 0.0
    factor = F32(2 / targets.size)
    for a in range(len(bounds) - 1):
        first = bounds[a]
        end = bounds[a + 1]
        if first == end:
            continue
        head = heads[a] + heads[-1]
        bias = head[-1]
        estimate = np.dot(x[first:end], head[:-1])
        grad = targets[first:end]
        for i in range(grad.shape[0]):
            row_squares = F32(0)
            for j in range(grad.shape[1]):
                error = estimate[i, j] + bias[j] - grad[i, j]
                row_squares += error * error
                grad[i, j] = factor * error
            squares += float(row_squares)
        linear_backward(x[first:end], grad, head_grads[a, :-1], head_grads[a, -1])
        _add(head_grads[-1].reshape(-1), head_grads[a].reshape(-1))
        np.dot(grad, head[:-1].T, x_grad[first:end])
    return squares / targets.size


@compiled
def _add(total: Array, more: Array) -> None:
    for j in range(len(total)):
        total[j] += more[j]


@compiled
def _multiply(values: Array, factors: Array) -> None:
    for j in range(len(values)):
        values[j] *= factors[j]


@compiled
def _gather(source: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = source[rows[i]]
        for j in range(len(row)):
            out[i, j] = row[j]

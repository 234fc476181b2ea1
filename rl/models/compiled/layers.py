"""What lies between the matrix products of a ReLU network, forwards and backwards, in place.

Activations and their gradients are [n, width], a bias is [width], and `inverse_stds` is [n].
"""

import numpy as np

from rl.models.compiled.common import F32, compiled
from rl.types import Array

LAYER_NORM_EPSILON = F32(1e-5)  # torch's


@compiled
def relu(z: Array, bias: Array) -> None:
    """Replace z with the ReLU of z + bias."""
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j] = max(z[i, j] + bias[j], F32(0))


@compiled
def relu_backward(grad: Array, outputs: Array) -> None:
    """Turn the gradient by the outputs of `relu` into that by its z."""
    for i in range(grad.shape[0]):
        for j in range(grad.shape[1]):
            grad[i, j] = grad[i, j] if outputs[i, j] > 0 else F32(0)


@compiled
def layer_norm_relu(z: Array, bias: Array, outputs: Array, inverse_stds: Array) -> None:
    """Normalise each row of z + bias in place, and write its ReLU into `outputs`."""
    inverse_width = F32(1 / z.shape[1])
    for i in range(z.shape[0]):
        total = F32(0)
        for j in range(z.shape[1]):
            total += z[i, j] + bias[j]
        squares = F32(0)
        for j in range(z.shape[1]):
            z[i, j] += bias[j] - total * inverse_width
            squares += z[i, j] * z[i, j]
        inverse_std = F32(1) / np.sqrt(squares * inverse_width + LAYER_NORM_EPSILON)
        inverse_stds[i] = inverse_std
        for j in range(z.shape[1]):
            z[i, j] *= inverse_std
            outputs[i, j] = max(z[i, j], F32(0))


@compiled
def layer_norm_relu_backward(grad: Array, normalised: Array, inverse_stds: Array) -> None:
    """Turn the gradient by the outputs of `layer_norm_relu` into that by its z."""
    inverse_width = F32(1 / grad.shape[1])
    for i in range(grad.shape[0]):
        total = F32(0)
        projection = F32(0)
        inverse_std = inverse_stds[i]
        for j in range(grad.shape[1]):
            passed = grad[i, j] * F32(normalised[i, j] > 0)
            grad[i, j] = passed
            total += passed
            projection += passed * normalised[i, j]
        for j in range(grad.shape[1]):
            removed = inverse_width * (total + projection * normalised[i, j])
            grad[i, j] = inverse_std * (grad[i, j] - removed)

"""What the compiled loops share.

numba's cache does not notice a change in another file. After one here, delete `__pycache__`.
"""

from typing import Any

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

F32 = np.float32

# Adam's defaults in torch.
BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8
# Moments and weights that fade below these would become slow subnormal numbers.
MIN_MOMENT = F32(1e-30)
MIN_WEIGHT = F32(1e-12)

compiled = njit(nogil=True, fastmath=True, error_model="numpy")


@njit(fastmath=True, error_model="numpy", inline="always")
def sigmoid(x: Any) -> Any:
    """Of one number. Its exp is a series squared four times, which vectorises as exp does not."""
    t = min(max(x, F32(-16)), F32(16)) * F32(-1 / 16)
    tail = F32(1 / 6) + t * (F32(1 / 24) + t * F32(1 / 120))
    exp = F32(1) + t * (F32(1) + t * (F32(1 / 2) + t * tail))
    exp *= exp
    exp *= exp
    exp *= exp
    return F32(1) / (F32(1) + exp * exp)


@compiled
def layer_at(flat: Array, start: int, inputs: int, outputs: int) -> tuple[Array, Array]:
    """Views of the [inputs, outputs] weight and [outputs] bias that begin at `flat[start]`."""
    end = start + inputs * outputs
    return flat[start:end].reshape(inputs, outputs), flat[end : end + outputs]


@compiled
def activate(z: Array, bias: Array, slope: Array, relu: bool) -> None:
    """Add the bias and apply ReLU or SiLU in place, noting the derivative."""
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j] += bias[j]
    values = z.reshape(-1)
    slopes = slope.reshape(-1)
    for j in range(len(values)):
        x = values[j]
        gate = F32(x > 0) if relu else sigmoid(x)
        values[j] = x * gate
        slopes[j] = gate * (F32(1) + x * (F32(1) - gate))


@compiled
def linear_backward(x: Array, output_grad: Array, weight_grad: Array, bias_grad: Array) -> None:
    """Fill a layer's two gradients, from its [n, inputs] inputs and [n, outputs] `output_grad`."""
    np.dot(x.T, output_grad, weight_grad)
    np.dot(np.ones(len(x), F32), output_grad, bias_grad)  # several times as quick as a loop


@compiled
def adamw_step(adam: Array, gradient: Array, weight_decay: Array, rate: float, step: int) -> None:
    """Step number `step`, in place on `adam`, [3, weights]: the weights and their two moments."""
    weights = adam[0]
    means = adam[1]
    squares = adam[2]
    step_size = F32(rate / (1 - BETA1**step))
    bias_correction = F32((1 - BETA2**step) ** -0.5)
    for j in range(len(gradient)):
        grad = gradient[j]
        mean = F32(BETA1) * means[j] + F32(1 - BETA1) * grad
        square = max(F32(BETA2) * squares[j] + F32(1 - BETA2) * grad * grad, MIN_MOMENT)
        decayed = weights[j] * (F32(1) - F32(rate) * weight_decay[j])
        weight = decayed - step_size * mean / (np.sqrt(square) * bias_correction + F32(EPSILON))
        means[j] = mean if abs(mean) > MIN_MOMENT else F32(0)
        squares[j] = square
        weights[j] = weight if abs(weight) > MIN_WEIGHT else F32(0)

"""An `Mlp` in NumPy, with compiled loops between its matrix products."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from rl.models.compiled import layers
from rl.models.compiled.common import F32, activate, adamw_step, linear_backward
from rl.models.mlp import ForwardPass, Mlp
from rl.models.network import Architecture
from rl.types import Array


class _Saved(NamedTuple):
    inputs: list[Array]  # [n, width], for each layer
    normalised: list[Array]  # [n, width], for each hidden layer, or none without layer norm
    inverse_stds: list[Array]  # [n], likewise
    slopes: list[Array]  # [n, width], for each hidden layer with a SiLU


class CompiledMlp(Mlp):
    """A pass saves each layer's inputs."""

    def __init__(self, shape: Architecture, weights: Array, layer_norm: bool) -> None:
        super().__init__(shape, layer_norm)
        self._adam = np.zeros((3, len(weights)), F32)  # the weights, and Adam's two moments
        self._weights = self._adam[0]
        self._weights[:] = weights
        self._gradient = np.zeros(len(weights), F32)
        self._no_decay = np.zeros(len(weights), F32)
        self._steps = 0
        self._layers = self.layers(self._weights)
        self._layer_grads = self.layers(self._gradient)

    def forward(self, x: Array) -> ForwardPass:
        x = np.ascontiguousarray(x, F32)
        saved = _Saved([x], [], [], [])
        *hidden_layers, last_layer = self._layers
        for layer in hidden_layers:
            z = np.dot(x, layer[:-1])
            if self.layer_norm:
                x = np.empty_like(z)
                inverse_stds = np.empty(len(z), F32)
                layers.layer_norm_relu(z, layer[-1], x, inverse_stds)
                saved.normalised.append(z)
                saved.inverse_stds.append(inverse_stds)
            elif self.shape.activation == "silu":
                saved.slopes.append(np.empty_like(z))
                activate(z, layer[-1], saved.slopes[-1], False)
                x = z
            else:
                layers.relu(z, layer[-1])
                x = z
            saved.inputs.append(x)
        return ForwardPass(np.dot(x, last_layer[:-1]) + last_layer[-1], saved)

    def backward(self, forward_pass: ForwardPass, output_grad: Array) -> None:
        saved = forward_pass.saved
        grads = self._backpropagate(saved, output_grad)
        for x, grad, layer_grad in zip(saved.inputs, grads, self._layer_grads, strict=True):
            linear_backward(x, grad, layer_grad[:-1], layer_grad[-1])

    def input_gradient(self, forward_pass: ForwardPass, output_grad: Array) -> Array:
        grads = self._backpropagate(forward_pass.saved, output_grad)
        return np.dot(grads[0], self._layers[0][:-1].T)

    def _backpropagate(self, saved: _Saved, output_grad: Array) -> list[Array]:
        """The gradient by each layer's outputs, before their normalisation and activation."""
        grads = [np.ascontiguousarray(output_grad, F32)]
        for i in reversed(range(len(self._layers) - 1)):
            grad = np.dot(grads[0], self._layers[i + 1][:-1].T)
            if self.layer_norm:
                layers.layer_norm_relu_backward(grad, saved.normalised[i], saved.inverse_stds[i])
            elif saved.slopes:
                grad *= saved.slopes[i]
            else:
                layers.relu_backward(grad, saved.inputs[i + 1])
            grads.insert(0, grad)
        return grads

    def gradient_norm(self) -> float:
        return float(np.linalg.norm(self._gradient))

    def step(self, learning_rate: float, scale: float = 1.0) -> None:
        if scale != 1:
            self._gradient *= F32(scale)
        self._steps += 1
        adamw_step(self._adam, self._gradient, self._no_decay, learning_rate, self._steps)

    def polyak_update(self, source: Self, tau: float) -> None:
        self._weights += F32(tau) * (source._weights - self._weights)

    def scale_outputs(self, factors: Array) -> None:
        self._layers[-1] *= factors

    def flat_weights(self) -> Array:
        return self._weights.copy()

    def state(self) -> dict[str, Array]:
        return {"adam": self._adam.copy(), "steps": np.array(self._steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._adam[:] = state["adam"]
        self._steps = int(state["steps"])

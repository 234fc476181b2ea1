"""A small ReLU network with Adam, for learners that work out their own loss's gradient.

On a CPU, torch spends most of an update of such a network outside the matrix products, so these
run in NumPy and compiled loops. `TorchMlp` does the same on a GPU, and a test holds the two equal.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rl.nets.compiled import layers, q_kernel
from rl.nets.network import Architecture, Network
from rl.types import Array


class Trace(NamedTuple):
    outputs: Array
    kept: Any  # what the backward pass needs


class Mlp:
    """An `error` is the gradient of the loss by the outputs."""

    def __init__(self, network: Network, normalised: bool = False) -> None:
        assert network.packed
        self.shape: Architecture = network.shape
        flat, self._widths, _ = network.packed
        self._normalised, self._steps = normalised, 0
        self._state = np.pad(flat[None], ((0, 2), (0, 0)))  # the weights, and Adam's two moments
        self._gradient, self._no_decay = np.zeros_like(flat), np.zeros_like(flat)
        self._layers, self._gradients = self._split(self._state[0]), self._split(self._gradient)

    def __call__(self, x: Array) -> Array:
        return self.trace(x).outputs

    def trace(self, x: Array) -> Trace:
        inputs, norms = [np.ascontiguousarray(x, np.float32)], []
        for weight, bias in self._layers[:-1]:
            z = rectified = np.dot(inputs[-1], weight)
            if self._normalised:
                rectified, scales = np.empty_like(z), np.empty(len(z), np.float32)
                layers.normalise(z, bias, rectified, scales)
                norms.append((z, scales))
            else:
                layers.rectify(z, bias)
            inputs.append(rectified)
        weight, bias = self._layers[-1]
        return Trace(np.dot(inputs[-1], weight) + bias, (inputs, norms))

    def input_gradient(self, trace: Trace, error: Array) -> Array:
        return np.dot(self._errors(trace, error)[0], self._layers[0][0].T)

    def learn(self, trace: Trace, error: Array, rate: float) -> None:
        each = zip(trace.kept[0], self._errors(trace, error), self._gradients, strict=True)
        for inputs, own, gradient in each:
            q_kernel.layer_gradient(inputs, own, *gradient)
        self._steps += 1
        q_kernel.adamw(self._state, self._gradient, self._no_decay, rate, self._steps)

    def follow(self, other: Any, share: float) -> None:
        self._state[0] += np.float32(share) * (other._state[0] - self._state[0])

    def state(self) -> dict[str, Array]:
        return {"adam": self._state.copy(), "steps": np.array(self._steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._state[:], self._steps = state["adam"], int(state["steps"])

    def network(self) -> Network:
        parts = zip(self.shape.layers(), self._split(self.state()["adam"][0].copy()), strict=True)
        weights: dict[str, Array] = {}
        for name, (weight, bias) in parts:
            weights |= {f"{name}.weight": weight, f"{name}.bias": bias}
        return Network(self.shape, weights)

    def rescale(self, factors: Array) -> None:
        """Multiply each output."""
        state = self.state()
        for part in self._split(state["adam"][0])[-1]:
            part *= factors
        self.restore(state)

    def _errors(self, trace: Trace, error: Array) -> list[Array]:
        """The error at each layer's own outputs."""
        (inputs, norms), errors = trace.kept, [np.ascontiguousarray(error, np.float32)]
        for i in range(len(self._layers) - 1, 0, -1):
            errors.insert(0, np.dot(errors[0], self._layers[i][0].T))
            if self._normalised:
                layers.normalise_backwards(errors[0], *norms[i - 1])
            else:
                layers.rectify_backwards(errors[0], inputs[i])
        return errors

    def _split(self, flat: Any) -> list[tuple[Any, Any]]:
        """Views of each layer's weight and bias."""
        views, end = [], 0
        for inputs, outputs in pairwise(self._widths.tolist()):
            layer = flat[end : (end := end + (inputs + 1) * outputs)].reshape(-1, outputs)
            views.append((layer[:-1], layer[-1]))
        return views

"""Training a dense network with AdamW, in NumPy and compiled loops."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from rl.models.compiled import layers, q_kernel
from rl.models.network import Architecture
from rl.models.trainer import OptimizerSettings, Trace, Trainer, flat_places
from rl.types import Array


class CompiledTrainer(Trainer):
    def __init__(
        self,
        weights: Mapping[str, Array],
        settings: OptimizerSettings,
        shape: Architecture,
        actions: int,
    ) -> None:
        self._shape, self._normalised, self._steps = shape, settings.normalised, 0
        self._widths = np.array([shape.inputs, *shape.hidden, shape.outputs])
        self._places = flat_places(shape, actions)
        size = sum(places.size for places in self._places.values())
        self._state = np.zeros((3, size), np.float32)  # the weights, and Adam's two moments
        self._gradient, self._decay = np.zeros((2, size), np.float32)
        for name, places in self._places.items():
            self._state[0, places] = weights[name]
            self._decay[places] = settings.weight_decay * name.endswith("weight")
        self._layers, self._gradients = self._split(self._state[0]), self._split(self._gradient)

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        network = self._widths[:-1], self._shape.activation == "relu"
        loss = q_kernel.descend(
            self._state, self._decay, self._steps, *network, *data, batches, rates
        )
        self._steps += len(rates)
        return float(loss)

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
        q_kernel.adamw(self._state, self._gradient, self._decay, rate, self._steps)

    def follow(self, other: Any, share: float) -> None:
        self._state[0] += np.float32(share) * (other._state[0] - self._state[0])

    def state(self) -> dict[str, Array]:
        return {"adam": self._state.copy(), "steps": np.array(self._steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._state[:], self._steps = state["adam"], int(state["steps"])

    def arrays(self) -> dict[str, Array]:
        return {name: self._state[0, places] for name, places in self._places.items()}

    def rescale(self, factors: Array) -> None:
        for part in self._layers[-1]:
            part *= factors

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

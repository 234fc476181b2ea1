"""A dense network for learners that work out the gradient of their loss by its outputs.

On a CPU that makes a whole fit much quicker than autograd does, as docs/speed.md shows. Tests hold
each such gradient to autograd's.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

from rl.models.network import Architecture, Network
from rl.types import Array


class ForwardPass(NamedTuple):
    """A network's outputs, and what a backward pass needs."""

    outputs: Array  # [n, outputs]
    saved: Any


class Mlp(ABC):
    """Weights in one vector, with their Adam optimiser. It takes and gives arrays on any device."""

    def __init__(self, shape: Architecture, layer_norm: bool) -> None:
        self.shape = shape
        self.layer_norm = layer_norm  # of each hidden layer, which then has a ReLU

    @abstractmethod
    def forward(self, x: Array) -> ForwardPass:
        """The pass for [n, inputs] inputs."""

    @abstractmethod
    def backward(self, forward_pass: ForwardPass, output_grad: Array) -> None:
        """Set the weights' gradient, from a loss's gradient by the [n, outputs] outputs."""

    @abstractmethod
    def input_gradient(self, forward_pass: ForwardPass, output_grad: Array) -> Array:
        """[n, inputs]: a loss's gradient by the inputs, from that by the [n, outputs] outputs."""

    @abstractmethod
    def gradient_norm(self) -> float:
        """The length of the gradient of the latest `backward`."""

    @abstractmethod
    def step(self, learning_rate: float, scale: float = 1.0) -> None:
        """One step of Adam, on the gradient of the latest `backward` times `scale`."""

    @abstractmethod
    def polyak_update(self, source: Self, tau: float) -> None:
        """Move the weights the share `tau` of the way to those of `source`."""

    @abstractmethod
    def scale_outputs(self, factors: Array) -> None:
        """Multiply the outputs by [outputs] factors, from now on."""

    @abstractmethod
    def flat_weights(self) -> Array:
        """A copy of the vector of weights."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """`adam`, [3, weights]: the weights and their two moments. `steps` counts the steps."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`, from any device."""

    def __call__(self, x: Array) -> Array:
        """[n, inputs] to [n, outputs]."""
        return self.forward(x).outputs

    def layers(self, flat: Any) -> list[Any]:
        """Views of a vector like the weights: [inputs + 1, outputs] each, with the bias last."""
        widths = self.shape.inputs, *self.shape.hidden, self.shape.outputs
        layers = []
        start = 0
        for inputs, outputs in pairwise(widths):
            end = start + (inputs + 1) * outputs
            layers.append(flat[start:end].reshape(inputs + 1, outputs))
            start = end
        return layers

    def network(self) -> Network:
        """A copy for a policy to act with. A `Network` has no layer norm."""
        assert not self.layer_norm
        weights = {}
        for name, layer in zip(self.shape.layers(), self.layers(self.flat_weights()), strict=True):
            weights[f"{name}.weight"] = layer[:-1]
            weights[f"{name}.bias"] = layer[-1]
        return Network(self.shape, weights)

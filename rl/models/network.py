"""One network, with a memory or without, written once and run by NumPy, torch or ONNX."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from rl.types import Array

Activation = Literal["relu", "silu", "tanh"]

PATCH_CHANNELS = 16  # the filters of an image's convolution; set by hand on MiniGrid
LONGEST_MEMORY = 30  # the steps that an untrained LSTM remembers for, at most; set by hand


@dataclass(frozen=True)
class Architecture:
    """The shape of a network: any convolutions, dense layers, and any LSTM."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: Activation
    # The leading inputs are images, each (patches, values per patch). An image passes through
    # one convolution whose stride is its patch size.
    images: tuple[tuple[int, int], ...] = ()
    # LSTM cells, which read the last hidden layer and add to the outputs. An episode's memory
    # is a row of twice as many numbers: the hidden state, and then the cell state.
    memory: int = 0

    def layers(self) -> dict[str, tuple[int, int]]:
        """Each layer's inputs and outputs."""
        shapes = {f"patch{i}": (size, PATCH_CHANNELS) for i, (_, size) in enumerate(self.images)}
        first = self.inputs + sum(count * (PATCH_CHANNELS - size) for count, size in self.images)
        widths = pairwise((first, *self.hidden, self.outputs))
        shapes |= {f"dense{i}": shape for i, shape in enumerate(widths)}
        if cells := self.memory:
            seen = (first, *self.hidden)[-1]
            shapes |= {"gates": (seen + cells, 4 * cells), "recall": (cells, self.outputs)}
        return shapes

    @property
    def is_dense(self) -> bool:
        """Whether the compiled loops can run it."""
        return not (self.images or self.memory or self.activation == "tanh")

    @property
    def output_layer(self) -> str:
        """The name of the last dense layer."""
        return f"dense{len(self.hidden)}"

    @property
    def last_layers(self) -> tuple[str, ...]:
        """The names of the layers whose outputs add up to the network's."""
        return self.output_layer, "recall"


class Backend(NamedTuple):
    """The operations that a network needs of an array library."""

    affine: Callable[[Any, Any, Any], Any]  # (bias, x, weight)
    join: Callable[[Sequence[Any]], Any]
    reshape: Callable[[Any, tuple[int, ...]], Any]
    activations: Mapping[str, Callable[[Any], Any]]


def _affine(bias: Array, x: Array, weight: Array) -> Array:
    y: Array = x @ weight
    y += bias
    return y


def _silu(x: Array) -> Array:
    # x * sigmoid(x), through tanh, which cannot overflow.
    x *= 0.5
    x += x * np.tanh(x)
    return x


NUMPY = Backend(
    _affine,
    np.hstack,
    np.reshape,
    {"relu": lambda x: np.maximum(x, 0, out=x), "silu": _silu, "tanh": np.tanh},
)


def forward(shape: Architecture, weights: Mapping[str, Any], x: Any, backend: Backend) -> Any:
    """[n, inputs] to [n, outputs], for a network without a memory."""
    return read_out(shape, weights, last_hidden(shape, weights, x, backend), None, backend)


def lstm_step(
    shape: Architecture, weights: Mapping[str, Any], x: Any, memory: Any, backend: Backend
) -> tuple[Any, Any]:
    """One step of a network with a memory: [n, outputs], and the next [n, 2 * cells] memory."""
    n = shape.memory
    seen = last_hidden(shape, weights, x, backend)
    tanh = backend.activations["tanh"]
    gates = _layer("gates", weights, backend.join([seen, memory[:, :n]]), backend)
    input_gate, forget_gate, output_gate = (
        0.5 + 0.5 * tanh(0.5 * gates[:, i * n : (i + 1) * n]) for i in (0, 1, 3)
    )
    cell = forget_gate * memory[:, n:] + input_gate * tanh(gates[:, 2 * n : 3 * n])
    hidden = output_gate * tanh(cell)
    return read_out(shape, weights, seen, hidden, backend), backend.join([hidden, cell])


def read_out(
    shape: Architecture, weights: Mapping[str, Any], seen: Any, lstm_output: Any, backend: Backend
) -> Any:
    """[n, outputs], from the [n, width] last hidden layer and any [n, cells] LSTM outputs."""
    outputs = _layer(shape.output_layer, weights, seen, backend)
    return outputs + _layer("recall", weights, lstm_output, backend) if shape.memory else outputs


def last_hidden(shape: Architecture, weights: Mapping[str, Any], x: Any, backend: Backend) -> Any:
    """[n, inputs] to the [n, width] activations of the last hidden layer."""
    activate = backend.activations[shape.activation]
    if shape.images:
        columns = []
        start = 0
        for i, (count, size) in enumerate(shape.images):
            patches = backend.reshape(x[:, start : start + count * size], (-1, size))
            channels = activate(_layer(f"patch{i}", weights, patches, backend))
            columns.append(backend.reshape(channels, (-1, count * PATCH_CHANNELS)))
            start += count * size
        x = backend.join([*columns, x[:, start:]])
    for i in range(len(shape.hidden)):
        x = activate(_layer(f"dense{i}", weights, x, backend))
    return x


def _layer(name: str, weights: Mapping[str, Any], x: Any, backend: Backend) -> Any:
    return backend.affine(weights[f"{name}.bias"], x, weights[f"{name}.weight"])


@dataclass(frozen=True)
class Network:
    """A shape and its weights, which run without torch."""

    shape: Architecture
    weights: Mapping[str, Array]

    def __post_init__(self) -> None:
        for name, size in self.shape.layers().items():
            if self.weights[f"{name}.weight"].shape != size:
                raise ValueError(f"layer {name} should have shape {size}")
            if self.weights[f"{name}.bias"].shape != size[1:]:
                raise ValueError(f"layer {name} should have {size[1]} biases")

    def __call__(self, x: Array, memory: Array | None = None) -> Array:
        """[n, inputs] to [n, outputs].

        It updates `memory`, [n, 2 * cells], in place. Without one, every row is an episode's start.
        """
        if self.shape.memory:
            memory = self.blank_memory(len(x)) if memory is None else memory
            outputs, memory[:] = lstm_step(self.shape, self.weights, x, memory, NUMPY)
            return outputs
        if self.packed is None:
            return forward(self.shape, self.weights, x, NUMPY)
        return kernels().dense(*self.packed, np.ascontiguousarray(x, np.float32))

    def blank_memory(self, episodes: int) -> Array:
        """[episodes, 2 * cells]: the memory at the start of an episode."""
        return np.zeros((episodes, 2 * self.shape.memory), np.float32)

    @cached_property
    def packed(self) -> tuple[Array, Array, bool] | None:
        """What the compiled loop takes, for the networks that it can run."""
        shape = self.shape
        if not shape.is_dense:
            return None
        pieces = [
            self.weights[f"{n}.{part}"] for n in shape.layers() for part in ("weight", "bias")
        ]
        flat = np.concatenate(pieces, axis=None, dtype=np.float32)
        widths = np.array([shape.inputs, *shape.hidden, shape.outputs])
        return flat, widths, shape.activation == "relu"

    def combined(self, mixing: Array) -> "Network":
        """The network whose outputs are these outputs times an [outputs, new outputs] matrix."""
        last = tuple(f"{n}." for n in self.shape.last_layers)
        mixing = mixing.astype(np.float32)
        weights = {n: w @ mixing if n.startswith(last) else w for n, w in self.weights.items()}
        return Network(replace(self.shape, outputs=mixing.shape[1]), weights)

    def outputs_only(self, columns: Array) -> "Network":
        """The network that gives only these of the outputs."""
        last = tuple(f"{n}." for n in self.shape.last_layers)
        weights = {n: w[..., columns] if n.startswith(last) else w for n, w in self.weights.items()}
        return Network(replace(self.shape, outputs=len(columns)), weights)


@cache
def kernels() -> Any:
    """Imported on first use, since numba is slow to import and planning never runs a network."""
    from rl.models.compiled import inference

    return inference


def initial_weights(
    shape: Architecture, rng: np.random.Generator, last_gain: float = 1.0
) -> dict[str, Array]:
    """Uniform weights of variance 1 / inputs. The last layers' are scaled by `last_gain`."""
    weights = {}
    for name, (inputs, outputs) in shape.layers().items():
        reach = (3 / inputs) ** 0.5 * (last_gain if name in shape.last_layers else 1)
        weights[f"{name}.weight"] = rng.uniform(-reach, reach, (inputs, outputs))
        weights[f"{name}.bias"] = rng.uniform(-reach, reach, outputs) / 2
    if cells := shape.memory:
        # Some cells start out keeping for a step, and some for dozens (Tallec and Ollivier, 2018).
        lasting = np.linspace(0, np.log(LONGEST_MEMORY), cells)
        weights["gates.bias"][: 2 * cells] = np.append(-lasting, lasting)
    return {name: array.astype(np.float32) for name, array in weights.items()}

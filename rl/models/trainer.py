"""What a trainer of a network does, whether in compiled loops or in torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rl.models.network import Architecture
from rl.types import Array


@dataclass(frozen=True)
class OptimizerSettings:
    optimizer: str = "adamw"
    weight_decay: float = 0.0
    loss: str = "mse"  # of `fit`
    device: str = "cpu"
    normalised: bool = False  # whether `trace` normalises each hidden layer


class Trace(NamedTuple):
    outputs: Array
    kept: Any  # what the backward pass needs


class Trainer(ABC):
    """Weights and their optimiser. Its whole state is arrays, so it resumes exactly.

    `trace` and `learn` are for learners that work out their own `error`, the gradient of their loss
    by the outputs of a ReLU network.
    """

    @abstractmethod
    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        """A step per row of `batches`, on (inputs, actions, targets). Returns the mean loss."""

    @abstractmethod
    def trace(self, x: Array) -> Trace: ...

    @abstractmethod
    def learn(self, trace: Trace, error: Array, rate: float) -> None: ...

    @abstractmethod
    def input_gradient(self, trace: Trace, error: Array) -> Array: ...

    @abstractmethod
    def follow(self, other: Any, share: float) -> None:
        """Move the weights this share of the way to those of another of the same kind."""

    @abstractmethod
    def rescale(self, factors: Array) -> None:
        """Multiply each output."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    @abstractmethod
    def state(self) -> dict[str, Array]: ...

    @abstractmethod
    def restore(self, state: Mapping[str, Array]) -> None: ...

    def __call__(self, x: Array) -> Array:
        return self.trace(x).outputs


def flat_places(shape: Architecture, actions: int) -> dict[str, Array]:
    """Each weight's place in one vector, where a layer or a block is [inputs + 1, outputs]."""
    found, at = dict[str, Array](), 0
    for name, (inputs, outputs) in shape.layers().items():
        places: Array = at + np.arange((inputs + 1) * outputs)
        blocks = actions + 1 if name == f"dense{len(shape.hidden)}" else 1
        places = places.reshape(blocks, inputs + 1, -1).swapaxes(0, 1).reshape(-1, outputs)
        found |= {f"{name}.weight": places[:-1], f"{name}.bias": places[-1]}
        at += places.size
    return found

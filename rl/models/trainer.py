"""What a trainer of a network does, whether in a compiled loop or in torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rl.models.network import Architecture
from rl.types import Array


@dataclass(frozen=True)
class OptimizerSettings:
    """How a trainer descends."""

    optimizer: str = "adamw"
    weight_decay: float = 0.0
    loss: str = "mse"  # of `fit`
    device: str = "cpu"


class Trainer(ABC):
    """Weights and their optimiser. Its whole state is arrays, so it resumes exactly."""

    @abstractmethod
    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        """Regress the outputs of the actions taken on their targets. Returns the mean loss.

        `data` is [n, inputs] inputs, [n] actions and [n, width] targets. Step i takes the rows
        `batches[i]`, of [steps, batch size], at the learning rate `rates[i]`.
        """

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """A copy of the weights, by name."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """The weights and the optimiser's moments."""

    @abstractmethod
    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`."""


def flat_indices(shape: Architecture, actions: int = 0) -> dict[str, Array]:
    """Each weight's index in one vector, as an array of that weight's shape.

    A layer lies there as [inputs + 1, outputs], with its bias as the last row. The last layer is
    `actions + 1` such blocks, one after another.
    """
    indices = {}
    start = 0
    for name, (inputs, outputs) in shape.layers().items():
        size = (inputs + 1) * outputs
        blocks = actions + 1 if name == shape.output_layer else 1
        by_block = np.arange(start, start + size).reshape(blocks, inputs + 1, -1)
        layer = by_block.swapaxes(0, 1).reshape(inputs + 1, outputs)
        indices[f"{name}.weight"] = layer[:-1]
        indices[f"{name}.bias"] = layer[-1]
        start += size
    return indices

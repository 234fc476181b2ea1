"""Regression of a dense network with AdamW, in a compiled loop."""

from collections.abc import Mapping

import numpy as np

from rl.models.compiled import regression
from rl.models.network import Architecture
from rl.models.trainer import OptimizerSettings, Trainer, flat_indices
from rl.types import Array


class CompiledTrainer(Trainer):
    """It keeps all the weights in one vector, in the order of `flat_indices`."""

    def __init__(
        self,
        weights: Mapping[str, Array],
        settings: OptimizerSettings,
        shape: Architecture,
        actions: int,
    ) -> None:
        self._widths = np.array([shape.inputs, *shape.hidden])
        self._is_relu = shape.activation == "relu"
        self._indices = flat_indices(shape, actions)
        self._steps = 0
        size = sum(indices.size for indices in self._indices.values())
        self._adam = np.zeros((3, size), np.float32)  # the weights, and Adam's two moments
        self._weight_decay = np.zeros(size, np.float32)
        for name, indices in self._indices.items():
            self._adam[0, indices] = weights[name]
            if name.endswith("weight"):
                self._weight_decay[indices] = settings.weight_decay

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        optimizer = self._adam, self._weight_decay, self._steps
        loss = regression.train(*optimizer, self._widths, self._is_relu, *data, batches, rates)
        self._steps += len(rates)
        return float(loss)

    def arrays(self) -> dict[str, Array]:
        return {name: self._adam[0, indices] for name, indices in self._indices.items()}

    def state(self) -> dict[str, Array]:
        return {"adam": self._adam.copy(), "steps": np.array(self._steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._adam[:] = state["adam"]
        self._steps = int(state["steps"])

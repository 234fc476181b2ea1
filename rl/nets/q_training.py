"""Two ways to take the same gradient steps on a Q-network: compiled, and in torch.

The network's outputs are one block per action and a last, shared block. An action's estimate is
its own block plus the shared one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rl.nets.network import Architecture, forward
from rl.types import Array


@dataclass(frozen=True)
class OptimizerSettings:
    optimizer: str
    weight_decay: float
    loss: str
    device: str


class QTrainer(Protocol):
    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        """A step per row of `batches`, on (inputs, actions, targets). Returns the mean loss."""

    def arrays(self) -> dict[str, Array]: ...

    def state(self) -> dict[str, Array]: ...

    def restore(self, state: Mapping[str, Array]) -> None: ...


def q_trainer(
    shape: Architecture, actions: int, weights: Mapping[str, Array], descent: OptimizerSettings
) -> QTrainer:
    usual = (descent.optimizer, descent.loss, descent.device) == ("adamw", "mse", "cpu")
    if usual and shape.activation in ("relu", "silu") and not shape.images:
        return CompiledQTrainer(shape, actions, weights, descent)
    return TorchQTrainer(shape, actions, weights, descent)


class TorchQTrainer:
    def __init__(
        self,
        shape: Architecture,
        actions: int,
        weights: Mapping[str, Array],
        descent: OptimizerSettings,
    ) -> None:
        from rl.nets.training import Trainer

        self._shape, self._actions, self._loss = shape, actions, descent.loss
        self._trainer = Trainer(weights, descent.optimizer, descent.weight_decay, descent.device)

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        from rl.nets.training import LOSSES, TORCH, head_of

        def loss(weights: Mapping[str, Any], inputs: Any, action: Any, target: Any) -> Any:
            outputs = forward(self._shape, weights, inputs, TORCH)
            estimate = head_of(outputs, action, self._actions + 1) + outputs[:, -target.shape[1] :]
            return LOSSES[self._loss](estimate, target)

        return self._trainer.descend(loss, data, batches, rates)

    def arrays(self) -> dict[str, Array]:
        return self._trainer.arrays()

    def state(self) -> dict[str, Array]:
        return self._trainer.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._trainer.restore(state)


class CompiledQTrainer:
    def __init__(
        self,
        shape: Architecture,
        actions: int,
        weights: Mapping[str, Array],
        descent: OptimizerSettings,
    ) -> None:
        self._shape, self._steps = shape, 0
        # The kernel wants each layer, and each block of the last one, as [inputs + 1, outputs].
        self._places: dict[str, Array] = {}
        at = 0
        for name, (inputs, outputs) in shape.layers().items():
            places: Array = at + np.arange((inputs + 1) * outputs)
            blocks = actions + 1 if name == f"dense{len(shape.hidden)}" else 1
            places = places.reshape(blocks, inputs + 1, -1).swapaxes(0, 1).reshape(-1, outputs)
            self._places |= {f"{name}.weight": places[:-1], f"{name}.bias": places[-1]}
            at += places.size
        self._state, self._decay = np.zeros((3, at), np.float32), np.zeros(at, np.float32)
        for name, places in self._places.items():
            self._state[0, places] = weights[name]
            self._decay[places] = descent.weight_decay * name.endswith("weight")

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        from rl.nets.compiled.q_kernel import descend

        widths = np.array([self._shape.inputs, *self._shape.hidden])
        relu = self._shape.activation == "relu"
        loss = descend(self._state, self._decay, self._steps, widths, relu, *data, batches, rates)
        self._steps += len(rates)
        return float(loss)

    def arrays(self) -> dict[str, Array]:
        return {name: self._state[0, places] for name, places in self._places.items()}

    def state(self) -> dict[str, Array]:
        return {"adam": self._state, "steps": np.array(self._steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._state, self._steps = state["adam"].copy(), int(state["steps"])

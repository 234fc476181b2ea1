"""An ensemble of critics in torch, run as one batched network, with a slowly moving copy."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from rl.data.files import nested, under
from rl.nets.training import Tensors, Trainer
from rl.types import Array


class Critics:
    """Hidden layers are normalised, which keeps values of untried actions from running away."""

    def __init__(
        self, widths: tuple[int, ...], count: int, device: str, rng: np.random.Generator
    ) -> None:
        weights, self._layers = {}, len(widths) - 1
        for i, (inputs, outputs) in enumerate(pairwise(widths)):
            reach = inputs**-0.5 * (0.1 if i == self._layers - 1 else 1)
            for part, rows in ("weight", inputs), ("bias", 1):
                drawn = rng.uniform(-reach, reach, (count, rows, outputs))
                weights[f"{i}.{part}"] = drawn.astype(np.float32)
        self.trainer, self._count = Trainer(weights, "adam", 0.0, device), count
        self._frozen = {name: each.detach() for name, each in self.trainer.weights.items()}
        self._target = {name: each.clone() for name, each in self._frozen.items()}

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """[critics, n, outputs], for training them."""
        return self._forward(self.trainer.weights, inputs, self._count)

    def first(self, inputs: torch.Tensor) -> torch.Tensor:
        """[n, outputs] from one critic. Gradients reach the inputs, and not the weights."""
        return self._forward({name: each[:1] for name, each in self._frozen.items()}, inputs, 1)[0]

    def target(self, inputs: torch.Tensor) -> torch.Tensor:
        """[n, outputs]: the mean of the moving copies. A minimum would understate the costs."""
        return self._forward(self._target, inputs, self._count).mean(dim=0)

    def learn(self, loss: torch.Tensor, rate: float, tau: float) -> None:
        self.trainer.step(loss, rate)
        torch._foreach_lerp_(list(self._target.values()), list(self._frozen.values()), tau)

    def rescale(self, factors: Array) -> None:
        """Multiply each output, so that a change of units changes no value (as PopArt does)."""
        for weights in self._frozen, self._target:
            for part in "weight", "bias":
                weights[f"{self._layers - 1}.{part}"] *= self.trainer.tensor(factors.astype("f"))

    def state(self) -> dict[str, Array]:
        target = {name: each.cpu().numpy().copy() for name, each in self._target.items()}
        return self.trainer.state() | nested("target", target)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.trainer.restore(state)
        for name, values in under("target", state).items():
            self._target[name].copy_(torch.tensor(values))

    def _forward(self, weights: Tensors, inputs: torch.Tensor, count: int) -> torch.Tensor:
        x = inputs.expand(count, -1, -1)
        for i in range(self._layers):
            x = torch.baddbmm(weights[f"{i}.bias"], x, weights[f"{i}.weight"])
            if i < self._layers - 1:
                x = torch.relu_(functional.layer_norm(x, x.shape[-1:]))
        return x

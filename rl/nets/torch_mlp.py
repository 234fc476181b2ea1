"""`Mlp` on one of torch's devices. The weights stay there, and inputs and outputs are arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from rl.nets.mlp import Mlp, Trace
from rl.nets.network import Network
from rl.nets.training import Trainer
from rl.types import Array

PARTS = "weights.flat", "moments0.exp_avg", "moments0.exp_avg_sq"


class TorchMlp(Mlp):
    def __init__(self, network: Network, normalised: bool, device: str) -> None:
        super().__init__(network, normalised)
        self._trainer = Trainer({"flat": self._state[0]}, "adam", 0.0, device)
        self._flat = self._trainer.weights["flat"]

    def trace(self, x: Array) -> Trace:
        y = inputs = self._tensor(x).requires_grad_()
        *hidden, last = self._split(self._flat)
        for weight, bias in hidden:
            y = torch.addmm(bias, y, weight)
            y = (functional.layer_norm(y, y.shape[1:]) if self._normalised else y).relu()
        y = torch.addmm(last[1], y, last[0])
        return Trace(y.detach().cpu().numpy(), (inputs, y))

    def input_gradient(self, trace: Trace, error: Array) -> Array:
        inputs, outputs = trace.kept
        return torch.autograd.grad(outputs, inputs, self._tensor(error))[0].cpu().numpy()

    def learn(self, trace: Trace, error: Array, rate: float) -> None:
        self._trainer.step((trace.kept[1] * self._tensor(error)).sum(), rate)

    def follow(self, other: Any, share: float) -> None:
        self._flat.detach().lerp_(other._flat.detach(), share)

    def state(self) -> dict[str, Array]:
        state = self._trainer.state()
        return {"adam": np.stack([state[part] for part in PARTS]), "steps": state["moments0.step"]}

    def restore(self, state: Mapping[str, Array]) -> None:
        steps = {"moments0.step": state["steps"]}
        self._trainer.restore(dict(zip(PARTS, state["adam"], strict=True)) | steps)

    def _tensor(self, array: Array) -> torch.Tensor:
        return self._trainer.tensor(np.asarray(array, np.float32))

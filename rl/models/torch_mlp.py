"""An `Mlp` in torch, for any device."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from rl.models.mlp import ForwardPass, Mlp
from rl.models.network import Architecture
from rl.models.optimizers import adam_state, restore_adam, to_array
from rl.models.torch_defaults import torch_defaults
from rl.models.torch_trainer import TORCH, pick_device
from rl.ops.process_state import keep_torch_to_one_thread
from rl.types import Array


class TorchMlp(Mlp):
    """A pass saves its inputs and its outputs as tensors, and autograd links the two."""

    @torch_defaults()
    def __init__(self, shape: Architecture, weights: Array, layer_norm: bool, device: str) -> None:
        super().__init__(shape, layer_norm)
        keep_torch_to_one_thread()
        self._weights = torch.tensor(weights, device=pick_device(device), requires_grad=True)
        self._gradient = torch.zeros_like(self._weights)
        self._optimizer = torch.optim.Adam([self._weights], fused=True)

    @torch_defaults()
    def forward(self, x: Array) -> ForwardPass:
        inputs = self._tensor(x).requires_grad_()
        *hidden_layers, last_layer = self.layers(self._weights)
        hidden = inputs
        for layer in hidden_layers:
            hidden = torch.addmm(layer[-1], hidden, layer[:-1])
            if self.layer_norm:
                hidden = functional.layer_norm(hidden, hidden.shape[1:])
            hidden = TORCH.activations[self.shape.activation](hidden)
        outputs = torch.addmm(last_layer[-1], hidden, last_layer[:-1])
        return ForwardPass(to_array(outputs), (inputs, outputs))

    @torch_defaults()
    def backward(self, forward_pass: ForwardPass, output_grad: Array) -> None:
        _, outputs = forward_pass.saved
        (self._gradient,) = torch.autograd.grad(outputs, self._weights, self._tensor(output_grad))

    @torch_defaults()
    def input_gradient(self, forward_pass: ForwardPass, output_grad: Array) -> Array:
        inputs, outputs = forward_pass.saved
        (grad,) = torch.autograd.grad(outputs, inputs, self._tensor(output_grad))
        return to_array(grad)

    def gradient_norm(self) -> float:
        return float(torch.linalg.vector_norm(self._gradient))

    @torch_defaults()
    def step(self, learning_rate: float, scale: float = 1.0) -> None:
        self._weights.grad = scale * self._gradient
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()

    def polyak_update(self, source: Self, tau: float) -> None:
        self._weights.detach().lerp_(source._weights.detach(), tau)

    def scale_outputs(self, factors: Array) -> None:
        self.layers(self._weights.detach())[-1].mul_(self._tensor(factors))

    def flat_weights(self) -> Array:
        return to_array(self._weights)

    def state(self) -> dict[str, Array]:
        return adam_state(self._optimizer, self._weights)

    @torch_defaults()
    def restore(self, state: Mapping[str, Array]) -> None:
        restore_adam(self._optimizer, self._weights, state)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._weights.device)

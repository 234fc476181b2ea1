"""Gradient descent with torch. Only code that is about to train imports this."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rl.data.files import nested, under
from rl.errors import InputError
from rl.models import optimizers
from rl.models.network import Architecture, Backend, forward
from rl.models.torch_defaults import torch_defaults
from rl.models.trainer import OptimizerSettings, Trainer, flat_indices
from rl.ops.process_state import keep_torch_to_one_thread
from rl.types import Array

Tensors = Mapping[str, Tensor]

TORCH = Backend(
    torch.addmm,
    partial(torch.cat, dim=1),
    torch.reshape,
    {"relu": torch.relu, "silu": functional.silu, "tanh": torch.tanh},
)
LOSSES: Mapping[str, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "huber": functional.smooth_l1_loss,
    "cross_entropy": functional.cross_entropy,
}


def pick_device(name: str) -> torch.device:
    """The device of this name, where `auto` is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no CUDA GPU here. Use device=cpu or auto.")
    return torch.device(name)


def head_of(outputs: Tensor, head: Tensor, heads: int) -> Tensor:
    """[n, width]: from [n, heads * width] outputs, the head that [n] numbers name for each row."""
    first_heads = heads * torch.arange(len(head), device=head.device)
    return outputs.view(len(outputs) * heads, -1).index_select(0, first_heads + head)


class TorchTrainer(Trainer):
    """It trains any `weights` on any loss. Only `fit` needs them to have a `shape`."""

    @torch_defaults()
    def __init__(
        self,
        weights: Mapping[str, Array],
        settings: OptimizerSettings,
        shape: Architecture | None,
        actions: int,
    ) -> None:
        keep_torch_to_one_thread()
        self.device = pick_device(settings.device)
        self.weights = {
            name: torch.tensor(weights[name], device=self.device, requires_grad=True)
            for name in sorted(weights)
        }
        self._settings = settings
        self._shape = shape
        self._actions = actions
        self._optimizer = optimizers.make_optimizer(
            settings.optimizer, self.weights, settings.weight_decay
        )
        # Such a state is stored as the compiled trainer's is, so that a run can change its device.
        self._flat_indices: dict[str, Array] = {}
        if shape and shape.is_dense and settings.optimizer.startswith("adam"):
            self._flat_indices = flat_indices(shape, actions)

    def tensor(self, array: Array) -> Tensor:
        """The array on this trainer's device. On a CPU the two share their memory."""
        return torch.as_tensor(array, device=self.device)

    def step(self, loss: Tensor, learning_rate: float, max_grad_norm: float | None = None) -> None:
        """One step down the gradient of a scalar loss."""
        optimizers.gradient_step(self._optimizer, loss, learning_rate, max_grad_norm)

    @torch_defaults()
    def descend(
        self, loss: Callable[..., Tensor], data: Iterable[Array], batches: Array, rates: Array
    ) -> float:
        """Steps on `loss(weights, *minibatch)`, as `fit` takes them. Returns the mean loss."""
        columns = [self.tensor(column) for column in data]
        total = torch.zeros((), device=self.device)
        for rate, rows in zip(rates.tolist(), self.tensor(batches), strict=True):
            minibatch = [column.index_select(0, rows) for column in columns]
            value = loss(self.weights, *minibatch)
            self.step(value, rate)
            total += value.detach()
        return total.item() / len(rates)

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        return self.descend(self._regression_loss, data, batches, rates)

    def _regression_loss(
        self, weights: Tensors, inputs: Tensor, action: Tensor, target: Tensor
    ) -> Tensor:
        assert self._shape
        outputs = forward(self._shape, weights, inputs, TORCH)
        shared = outputs[:, -target.shape[1] :]
        estimate = head_of(outputs, action, self._actions + 1) + shared
        return LOSSES[self._settings.loss](estimate, target)

    def arrays(self) -> dict[str, Array]:
        return {name: optimizers.to_array(weight) for name, weight in self.weights.items()}

    def state(self) -> dict[str, Array]:
        if self._flat_indices:
            return self._flat_state()
        state = nested("weights", self.arrays())
        for i, weight in enumerate(optimizers.parameters_of(self._optimizer)):
            state |= nested(f"moments{i}", optimizers.moments_of(self._optimizer, weight))
        return state

    @torch_defaults()
    def restore(self, state: Mapping[str, Array]) -> None:
        if "adam" in state:
            for name, indices in self._flat_indices.items():
                part = {"adam": state["adam"][:, indices], "steps": state["steps"]}
                optimizers.restore_adam(self._optimizer, self.weights[name], part)
            return
        for name, weight in self.weights.items():
            weight.detach().copy_(torch.tensor(state[f"weights.{name}"]))
        for i, weight in enumerate(optimizers.parameters_of(self._optimizer)):
            optimizers.restore_moments(self._optimizer, weight, under(f"moments{i}", state))

    def _flat_state(self) -> dict[str, Array]:
        size = sum(indices.size for indices in self._flat_indices.values())
        flat = np.zeros((3, size), np.float32)
        for name, indices in self._flat_indices.items():
            part = optimizers.adam_state(self._optimizer, self.weights[name])
            flat[:, indices] = part["adam"]
        return {"adam": flat, "steps": part["steps"]}

"""Gradient descent with torch. Only code that is about to train imports this."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from rl.data.files import nested
from rl.errors import InputError
from rl.models.network import Architecture, Backend, forward
from rl.models.optimizers import Optimizer
from rl.models.torch_defaults import torch_defaults
from rl.models.trainer import OptimizerSettings, Trace, Trainer, flat_places
from rl.ops.process_state import keep_torch_to_one_thread
from rl.types import Array

Tensors = Mapping[str, torch.Tensor]

TORCH = Backend(
    torch.addmm,
    partial(torch.cat, dim=1),
    torch.reshape,
    {"relu": torch.relu, "silu": functional.silu, "tanh": torch.tanh},
)
LOSSES: Mapping[str, Callable[..., torch.Tensor]] = {
    "mse": functional.mse_loss,
    "huber": functional.smooth_l1_loss,
    "cross_entropy": functional.cross_entropy,
}


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no CUDA GPU here. Use device=cpu or auto.")
    return torch.device(name)


def head_of(outputs: torch.Tensor, head: torch.Tensor, heads: int) -> torch.Tensor:
    """From [n, heads * width] outputs, each row's own head: [n, width]."""
    return outputs.view(len(outputs) * heads, -1).index_select(
        0, head + heads * torch.arange(len(head), device=head.device)
    )


class TorchTrainer(Trainer):
    @torch_defaults()
    def __init__(
        self,
        weights: Mapping[str, Array],
        settings: OptimizerSettings,
        shape: Architecture | None,
        actions: int,
    ) -> None:
        keep_torch_to_one_thread()
        self.device, self._settings = pick_device(settings.device), settings
        self._shape: Any = shape
        self._actions, is_adam = actions, settings.optimizer.startswith("adam")
        # Such a state is stored as the compiled trainer's is, so that a run can change its device.
        self._places = flat_places(shape, actions) if shape and shape.is_dense and is_adam else {}
        self.weights = {
            name: torch.tensor(weights[name], device=self.device, requires_grad=True)
            for name in sorted(weights)
        }
        self._order, self._optimizers = list[str](), list[Optimizer]()
        for decayed, decay in (True, settings.weight_decay), (False, 0.0):
            if names := [name for name in self.weights if name.endswith("weight") == decayed]:
                self._order += names
                own = [self.weights[name] for name in names]
                self._optimizers.append(Optimizer(settings.optimizer, own, decay))

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    @torch_defaults()
    def descend(
        self, loss: Callable[..., torch.Tensor], data: Iterable[Array], batches: Array, rates: Array
    ) -> float:
        """A step per row of `batches` on `loss(weights, *minibatch)`. Returns the mean loss."""
        columns = [self.tensor(column) for column in data]
        total = torch.zeros((), device=self.device)
        for rate, batch in zip(rates.tolist(), self.tensor(batches), strict=True):
            value = loss(self.weights, *(column.index_select(0, batch) for column in columns))
            self.step(value, rate)
            total += value.detach()
        return total.item() / len(rates)

    def fit(self, data: tuple[Array, Array, Array], batches: Array, rates: Array) -> float:
        def loss(weights: Tensors, inputs: Any, action: Any, target: Any) -> torch.Tensor:
            outputs = forward(self._shape, weights, inputs, TORCH)
            estimate = head_of(outputs, action, self._actions + 1) + outputs[:, -target.shape[1] :]
            return LOSSES[self._settings.loss](estimate, target)

        return self.descend(loss, data, batches, rates)

    @torch_defaults()
    def trace(self, x: Array) -> Trace:
        def activate(z: torch.Tensor) -> torch.Tensor:
            return (
                functional.layer_norm(z, z.shape[1:]) if self._settings.normalised else z
            ).relu()

        inputs = self.tensor(np.asarray(x, np.float32)).requires_grad_()
        y = forward(
            self._shape, self.weights, inputs, TORCH._replace(activations={"relu": activate})
        )
        return Trace(y.detach().cpu().numpy(), (inputs, y))

    @torch_defaults()
    def learn(self, trace: Trace, error: Array, rate: float) -> None:
        self.step((trace.kept[1] * self.tensor(np.asarray(error, np.float32))).sum(), rate)

    @torch_defaults()
    def input_gradient(self, trace: Trace, error: Array) -> Array:
        (inputs, outputs), back = trace.kept, self.tensor(np.asarray(error, np.float32))
        return torch.autograd.grad(outputs, inputs, back)[0].cpu().numpy()

    def follow(self, other: Any, share: float) -> None:
        for name, weight in self.weights.items():
            weight.detach().lerp_(other.weights[name].detach(), share)

    def rescale(self, factors: Array) -> None:
        for part in "weight", "bias":
            self.weights[f"dense{len(self._shape.hidden)}.{part}"].detach().mul_(
                self.tensor(factors)
            )

    def step(self, loss: torch.Tensor, rate: float, max_norm: float | None = None) -> None:
        for weight in self.weights.values():
            weight.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        if max_norm:
            torch.nn.utils.clip_grad_norm_(self.weights.values(), max_norm, foreach=True)
        for optimizer in self._optimizers:
            optimizer.step(rate)

    def arrays(self) -> dict[str, Array]:
        return {name: w.detach().cpu().numpy().copy() for name, w in self.weights.items()}

    def state(self) -> dict[str, Array]:
        state = {name: each.detach().cpu().numpy().copy() for name, each in self._tensors().items()}
        if not self._places:
            return state
        flat = np.zeros((3, sum(each.size for each in self._places.values())), np.float32)
        for name, row, places in self._flat_parts():
            flat[row, places] = state[name]
        return {"adam": flat, "steps": state["moments0.step"]}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take up a saved state. One from before the first step may have no moments."""
        if "adam" in state:
            steps = {f"moments{i}.step": state["steps"] for i in range(len(self._order))}
            state = steps | {n: state["adam"][row, places] for n, row, places in self._flat_parts()}
        with torch.no_grad():
            for name, tensor in self._tensors().items():
                if name in state:
                    tensor.copy_(torch.tensor(state[name]))

    def _flat_parts(self) -> Iterable[tuple[str, int, Array]]:
        for i, name in enumerate(self._order):
            parts = f"weights.{name}", f"moments{i}.exp_avg", f"moments{i}.exp_avg_sq"
            yield from ((part, row, self._places[name]) for row, part in enumerate(parts))

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = nested("weights", self.weights)
        for i, moments in enumerate(m for each in self._optimizers for m in each.state):
            tensors |= nested(f"moments{i}", moments)
        return tensors

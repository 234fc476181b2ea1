"""Gradient descent with torch. Only code that is about to train imports this."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import isfinite
from typing import Any

import torch
from torch.nn import functional

from rl.data.files import nested, under
from rl.errors import InputError
from rl.nets.network import Backend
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
OPTIMIZERS: Mapping[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no CUDA GPU here. Use device=cpu or auto.")
    return torch.device(name)


def check_loss(value: float) -> float:
    if not isfinite(value):
        raise InputError("Training diverged. Lower learner.learning_rate.")
    return value


def head_of(outputs: torch.Tensor, head: torch.Tensor, heads: int) -> torch.Tensor:
    """From [n, heads * width] outputs, each row's own head: [n, width]."""
    return outputs.view(len(outputs) * heads, -1).index_select(
        0, head + heads * torch.arange(len(head), device=head.device)
    )


class Trainer:
    """Weights and their optimiser. Its whole state is arrays, so it resumes exactly."""

    def __init__(
        self, weights: Mapping[str, Array], optimizer: str, weight_decay: float, device: str
    ) -> None:
        # More threads would change the order of sums, and so tie results to the core count.
        torch.set_num_threads(1)
        self.device = pick_device(device)
        self.weights = {
            name: torch.tensor(weights[name], device=self.device, requires_grad=True)
            for name in sorted(weights)
        }
        decayed = [w for name, w in self.weights.items() if name.endswith("weight")]
        free = [w for name, w in self.weights.items() if not name.endswith("weight")]
        groups = [{"params": decayed, "weight_decay": weight_decay}, {"params": free}]
        self._optimizer = OPTIMIZERS[optimizer](groups, weight_decay=0.0)

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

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

    def step(self, loss: torch.Tensor, rate: float, max_norm: float | None = None) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        for weight in self.weights.values():
            weight.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        if max_norm:
            torch.nn.utils.clip_grad_norm_(self.weights.values(), max_norm, foreach=True)
        self._optimizer.step()

    def arrays(self) -> dict[str, Array]:
        return {name: w.detach().cpu().numpy().copy() for name, w in self.weights.items()}

    def state(self) -> dict[str, Array]:
        state = nested("weights", self.arrays())
        for index, moments in self._optimizer.state_dict()["state"].items():
            state |= nested(f"moments{index}", {k: v.cpu().numpy() for k, v in moments.items()})
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        with torch.no_grad():
            for name, array in under("weights", state).items():
                self.weights[name].copy_(torch.tensor(array))
        saved: dict[str, Any] = self._optimizer.state_dict()
        saved["state"] = {
            index: {k: torch.tensor(v) for k, v in under(f"moments{index}", state).items()}
            for index in range(len(self.weights))
        }
        self._optimizer.load_state_dict(saved)

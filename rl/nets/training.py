"""Gradient descent with torch. Only code that is about to train imports this."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import torch
from torch.nn import functional

from rl.data.files import nested
from rl.errors import InputError
from rl.nets.network import Backend
from rl.nets.optimizers import Optimizer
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
        groups = [
            ([w for name, w in self.weights.items() if name.endswith("weight") == decayed], decay)
            for decayed, decay in ((True, weight_decay), (False, 0.0))
        ]
        self._optimizers = [Optimizer(optimizer, *group) for group in groups if group[0]]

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
        return {name: each.detach().cpu().numpy().copy() for name, each in self._tensors().items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """A state from before the first step may have no moments."""
        with torch.no_grad():
            for name, tensor in self._tensors().items():
                if name in state:
                    tensor.copy_(torch.tensor(state[name]))

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = nested("weights", self.weights)
        for i, moments in enumerate(m for each in self._optimizers for m in each.state):
            tensors |= nested(f"moments{i}", moments)
        return tensors

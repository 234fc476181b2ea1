"""Ways to update `msac`'s critics on one core, and ways to act. Each figure is a least time.

An update is a pass of both target critics, an Adam step on both critics, and moving the targets.
"""

import copy
from collections.abc import Callable
from itertools import pairwise
from timeit import repeat
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from rl.learners.continuous.networks import CRITICS
from rl.learners.continuous.settings import MsacSettings
from rl.models.critics import Critics, relu_network

WIDTHS, ROWS = (12, *MsacSettings.hidden, 2), MsacSettings.batch_size


def network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(WIDTHS[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.LayerNorm(outputs, 1e-5, False), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(WIDTHS[-2], WIDTHS[-1]))


class Separate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.critics = nn.ModuleList(network() for _ in range(CRITICS))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.stack([critic(x) for critic in self.critics])


class Batched(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = list(pairwise(WIDTHS))
        self.weights = nn.ParameterList(torch.randn(CRITICS, i, o) / i**0.5 for i, o in sizes)
        self.biases = nn.ParameterList(torch.zeros(CRITICS, 1, o) for _, o in sizes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.expand(CRITICS, -1, -1)
        for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = nn.functional.layer_norm(x, x.shape[-1:]).relu() if i else x
            x = torch.baddbmm(bias, x, weight)
        return x


def torch_update(critics: nn.Module, fused: bool, compiled: bool = False) -> Callable[[], None]:
    targets, x = copy.deepcopy(critics).requires_grad_(False), torch.randn(ROWS, WIDTHS[0])
    own, slow = list(critics.parameters()), list(targets.parameters())
    adam = torch.optim.Adam(own, fused=fused)

    def loss(x: torch.Tensor) -> Any:
        return (critics(x) - 0.9 * targets(x).mean(0)).square().mean()

    chosen = torch.compile(loss) if compiled else loss

    def update() -> None:
        adam.zero_grad()
        chosen(x).backward()
        adam.step()
        with torch.no_grad():
            torch._foreach_lerp_(slow, own, 0.01)  # type: ignore[arg-type]

    return update


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    ours, x = Critics(WIDTHS, CRITICS, "cpu", rng), rng.random((ROWS, WIDTHS[0]), np.float32)
    actor, module = relu_network(WIDTHS, rng), network()
    ways: dict[str, Callable[[], Any]] = {
        "torch": torch_update(Separate(), fused=False),
        "torch, fused Adam": torch_update(Separate(), fused=True),
        "torch, fused Adam, batched critics": torch_update(Batched(), fused=True),
        "the same, with torch.compile": torch_update(Batched(), fused=True, compiled=True),
        "NumPy and numba": lambda: ours.learn(x, 0.9 * ours.target(x), 1e-3, 0.01),
        "one action, torch": torch.no_grad()(lambda: module(torch.from_numpy(x[:1])).numpy()),
        "one action, numba": lambda: actor(x[:1]),
    }
    for name, way in ways.items():
        print(f"{name}: {min(repeat(way, number=20, repeat=30)) / 20 * 1e6:.0f} µs", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

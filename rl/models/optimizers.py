"""Torch's optimisers through their functional forms, with torch's default settings.

The classes in torch.optim import torch's compiler, which takes as long as importing torch does.
"""

import torch
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

SGD_MOMENTUM = 0.9


class Optimizer:
    def __init__(self, name: str, weights: list[torch.Tensor], weight_decay: float) -> None:
        self._name, self._weights, self._decay = name, weights, weight_decay
        self._means, self._squares = ([torch.zeros_like(w) for w in weights] for _ in range(2))
        self._steps = [w.new_zeros(()) for w in weights]
        # For each weight, under the names that the classes give them.
        self.state = [
            {"sgd": {"momentum_buffer": mean}, "rmsprop": {"square_avg": square, "step": step}}.get(
                name, {"exp_avg": mean, "exp_avg_sq": square, "step": step}
            )
            for mean, square, step in zip(self._means, self._squares, self._steps, strict=True)
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        weights = self._weights
        grads = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        common = {"lr": rate, "weight_decay": self._decay}
        if self._name == "sgd":
            own = {"momentum": SGD_MOMENTUM, "dampening": 0, "nesterov": False, "maximize": False}
            sgd(weights, grads, [*self._means], **common, **own)  # type: ignore[arg-type]
        elif self._name == "rmsprop":
            own = {"alpha": 0.99, "eps": 1e-8, "momentum": 0, "centered": False}
            rmsprop(weights, grads, self._squares, [], [], self._steps, **common, **own)  # type: ignore[arg-type]
        else:
            own = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
            own |= {"fused": True, "decoupled_weight_decay": self._name == "adamw"}
            adam(weights, grads, self._means, self._squares, [], self._steps, **common, **own)  # type: ignore[arg-type]

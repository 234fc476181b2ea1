"""Steps of `torch.optim`'s optimisers, and their state as arrays."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from rl.types import Array

SGD_MOMENTUM = 0.9  # the usual value


def make_optimizer(name: str, weights: Mapping[str, Tensor], weight_decay: float) -> Optimizer:
    """The optimiser of this name. Only the tensors whose names end in "weight" decay."""
    names = sorted(weights)
    decayed = [weights[each] for each in names if each.endswith("weight")]
    others = [weights[each] for each in names if not each.endswith("weight")]
    if not weight_decay:
        groups = [{"params": decayed + others, "weight_decay": 0.0}]  # one group steps sooner
    else:
        groups = [
            {"params": decayed, "weight_decay": weight_decay},
            {"params": others, "weight_decay": 0.0},
        ]
    if name == "sgd":
        return torch.optim.SGD(groups, momentum=SGD_MOMENTUM)
    if name == "rmsprop":
        return torch.optim.RMSprop(groups)
    adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name]
    return adam(groups, fused=True)


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """The tensors that it trains, in order."""
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def gradient_step(
    optimizer: Optimizer, loss: Tensor, learning_rate: float, max_grad_norm: float | None = None
) -> None:
    """One step down the gradient of a scalar loss."""
    weights = parameters_of(optimizer)
    for weight in weights:
        weight.grad = None
    loss.backward()  # type: ignore[no-untyped-call]
    if max_grad_norm:
        torch.nn.utils.clip_grad_norm_(weights, max_grad_norm, foreach=True)
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    optimizer.step()


def to_array(tensor: Tensor) -> Array:
    """A copy on the host."""
    return tensor.detach().cpu().numpy().copy()


def moments_of(optimizer: Optimizer, weight: Tensor) -> dict[str, Array]:
    """What the optimiser keeps for one tensor, under torch's names. It is empty before a step."""
    return {name: to_array(value) for name, value in optimizer.state.get(weight, {}).items()}


def restore_moments(optimizer: Optimizer, weight: Tensor, moments: Mapping[str, Array]) -> None:
    """The inverse of `moments_of`."""
    state = {}
    for name, array in moments.items():
        if name == "step":
            device = weight.device if optimizer.defaults.get("fused") else "cpu"
            state[name] = torch.tensor(array.item(), dtype=torch.float32, device=device)
        else:
            # A fused step needs the moments laid out in memory as the weight is.
            state[name] = torch.empty_like(weight).copy_(torch.tensor(array))
    optimizer.state[weight] = state


def adam_state(optimizer: Optimizer, weight: Tensor) -> dict[str, Array]:
    """`adam`, [3, *weight.shape]: a tensor and its two moments. `steps` is their count."""
    values = to_array(weight)
    moments = moments_of(optimizer, weight)
    mean = moments.get("exp_avg", np.zeros_like(values))
    square = moments.get("exp_avg_sq", np.zeros_like(values))
    return {"adam": np.stack([values, mean, square]), "steps": np.array(moments.get("step", 0))}


def restore_adam(optimizer: Optimizer, weight: Tensor, state: Mapping[str, Array]) -> None:
    """The inverse of `adam_state`."""
    values, mean, square = state["adam"]
    weight.detach().copy_(torch.tensor(values))
    moments = {"step": state["steps"], "exp_avg": mean, "exp_avg_sq": square}
    restore_moments(optimizer, weight, moments)

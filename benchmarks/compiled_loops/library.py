"""The work of each compiled loop in NumPy or torch. Each takes that loop's arguments."""

from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rl.learners.continuous.networks import ActorAndCritics, Minibatch
from rl.models.compiled_trainer import CompiledTrainer
from rl.models.features import Features
from rl.models.network import NUMPY, Architecture, Network, forward
from rl.models.optimizers import gradient_step
from rl.models.q_function import QFunction
from rl.models.torch_trainer import TorchTrainer
from rl.models.trainer import OptimizerSettings
from rl.ops import portable
from rl.types import Array


def regression(trainer: CompiledTrainer, data: Any, batches: Array, rates: Array) -> float:
    """Autograd and fused AdamW, on a copy of the trainer's weights."""
    weights = trainer.arrays()
    inputs, *hidden = trainer._widths.tolist()
    outputs = len(weights[f"dense{len(hidden)}.bias"])
    shape = Architecture(inputs, tuple(hidden), outputs, "relu" if trainer._is_relu else "silu")
    actions = outputs // data[2].shape[1] - 1
    return TorchTrainer(weights, OptimizerSettings(), shape, actions).fit(data, batches, rates)


def network_outputs(network: Network, x: Array, memory: None = None) -> Array:
    """[n, outputs], in NumPy."""
    return forward(network.shape, network.weights, x, NUMPY)


def q_values(q: QFunction, inputs: Array, time: Array) -> Array:
    """[n, actions, heads, signals], in NumPy."""
    baseline, low, high = q.flat
    values = network_outputs(q.network, inputs).reshape(len(inputs), -1, len(low))
    values += baseline[time, None]
    np.maximum(values, low, out=values)
    np.minimum(values, high, out=values)
    return values.reshape(len(inputs), -1, q.heads, q.signals)


def scaled_inputs(features: Features, rows: Array, step: Array) -> Array:
    """[n, inputs], in NumPy."""
    return np.hstack([features.scaler(rows), features.clock[features.time(step)]])


def budgeted_values(q: Array, allowed: Array, budgets: Array, _: Array, steepest: float) -> Array:
    """[n, heads, 2], by the whole-array code that a GPU runs."""
    return portable.budgeted_values(q, allowed, budgets, steepest)


class BatchedMlps:
    """So many ReLU networks of one shape, which run as one batch of matrix products."""

    def __init__(self, shape: Architecture, count: int, layer_norm: bool) -> None:
        self._layer_norm = layer_norm
        self.weights: list[Tensor] = []
        for inputs, outputs in pairwise((shape.inputs, *shape.hidden, shape.outputs)):
            self.weights.append(torch.randn(count, inputs, outputs) / inputs**0.5)
            self.weights.append(torch.zeros(count, 1, outputs))
        for weight in self.weights:
            weight.requires_grad_()

    def __call__(self, x: Tensor, only_first: bool = False) -> Tensor:
        """[n, inputs] to [count, n, outputs]. The first alone gives its weights no gradient."""
        weights = [each.detach()[:1] for each in self.weights] if only_first else self.weights
        x = x.expand(len(weights[0]), -1, -1)
        for i in range(0, len(weights), 2):
            if i > 0:
                x = functional.layer_norm(x, x.shape[-1:]) if self._layer_norm else x
                x = x.relu_()
            x = torch.baddbmm(weights[i + 1], x, weights[i])
        return x


class SacUpdate:
    """`msac`'s update under autograd, with fused Adam and batched critics, on separate weights."""

    _updates = 0

    def __call__(
        self, agent: Any, networks: ActorAndCritics, arrays: Minibatch, rate: float
    ) -> None:
        if not self._updates:
            self._build(networks)
        self._updates += 1
        batch = SimpleNamespace(**{k: torch.from_numpy(v) for k, v in arrays._asdict().items()})
        with torch.no_grad():
            next_action, _ = self._sample(batch.next_state, batch.next_noise)
            next_values = self._targets(torch.cat([batch.next_state, next_action], 1)).mean(0)
            targets = batch.returns + batch.discount * next_values
        values = self._critics(torch.cat([batch.state, batch.action], 1))
        critic_loss = functional.mse_loss(values, targets.expand_as(values))
        gradient_step(self._critic_optimizer, critic_loss, rate)
        with torch.no_grad():
            torch._foreach_lerp_(
                self._targets.weights, self._critics.weights, networks.settings.tau
            )
        if self._updates % agent._tuning.policy_delay == 0:
            action, entropy = self._sample(batch.state, batch.noise)
            values = self._critics(torch.cat([batch.state, action], 1), only_first=True)
            soft_value = (values * batch.signal_weights).sum() + 0.1 * entropy.sum()
            gradient_step(self._actor_optimizer, -soft_value / len(action), rate)

    def _sample(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._actor(state).squeeze(0).chunk(2, dim=1)
        log_std = log_std.clamp(-5, 1)
        action = torch.addcmul(mean, log_std.exp(), noise).tanh()
        if not torch.is_grad_enabled():
            return action, log_std
        return action, log_std + (1 + 1e-6 - action.square()).log()

    def _build(self, networks: ActorAndCritics) -> None:
        critics = networks.critics.online
        self._actor = BatchedMlps(networks.actor.shape, 1, layer_norm=False)
        self._critics = BatchedMlps(critics[0].shape, len(critics), layer_norm=True)
        self._targets = BatchedMlps(critics[0].shape, len(critics), layer_norm=True)
        self._actor_optimizer = torch.optim.Adam(self._actor.weights, fused=True)
        self._critic_optimizer = torch.optim.Adam(self._critics.weights, fused=True)

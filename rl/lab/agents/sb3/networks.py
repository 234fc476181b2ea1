"""The first layer that the library's networks share with ours, and the way back into ours."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from rl.data.task import Task
from rl.errors import InputError
from rl.lab.agents.sb3.settings import DESIRED, OnPolicy, Sb3, WithSde
from rl.lab.agents.sb3.vec_env import INPUTS, NormalizedVecEnv
from rl.models.controllers import NetworkController, Output
from rl.models.features import Features, plain_features
from rl.models.network import PATCH_CHANNELS, Activation, Architecture, Network, last_hidden
from rl.models.torch_trainer import TORCH

ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


class Extractor(BaseFeaturesExtractor):
    """Passes images through our convolution, and puts a relabelled goal in its place."""

    def __init__(
        self, space: Space[Any], features: Features, activation: Activation, goal: slice | None
    ) -> None:
        self._shape = Architecture(features.width, (), 1, activation, features.images)
        super().__init__(space, self._shape.layers()["dense0"][0])
        self.patches = nn.ModuleList(nn.Linear(size, PATCH_CHANNELS) for _, size in features.images)
        self._goal = goal

    def forward(self, x: Any) -> torch.Tensor:
        if goal := self._goal:
            x = torch.cat([x[INPUTS][:, : goal.start], x[DESIRED], x[INPUTS][:, goal.stop :]], 1)
        if not self._shape.images:
            return x
        return last_hidden(self._shape, _named("patch", self.patches), x, TORCH)


def controller_of(
    policy: Any, settings: Sb3, task: Task, vec_env: NormalizedVecEnv
) -> NetworkController:
    """The library's deterministic policy and its critic, with no more need of torch."""
    output: Output = "squashed"
    limit, actions, features = None, 0, plain_features(task)
    if isinstance(settings, OnPolicy):
        output, bodies = "clipped" if task.actions.continuous else "greedy", policy.mlp_extractor
        actor = policy.features_extractor, bodies.policy_net, policy.action_net
        critic = policy.features_extractor, bodies.value_net, policy.value_net
    else:
        acting, valuing = policy.actor, policy.critic
        actor = acting.features_extractor, getattr(acting, "latent_pi", nn.Identity()), acting.mu
        critic = valuing.features_extractor, nn.Identity(), valuing.q_networks[0]
        actions = policy.action_space.shape[0]
        limit = acting.clip_mean if isinstance(settings, WithSde) and settings.use_sde else None
    values = _network(settings, features, actions, *critic)
    # Its mean over any quantiles, in the task's own units.
    mean = np.full((values.shape.outputs, 1), vec_env.reward_unit / values.shape.outputs)
    acts, scales = _network(settings, features, 0, *actor), vec_env.normalisation()
    return NetworkController(features, acts, output, limit, values.combined(mean), scales)


def check_finite(policy: nn.Module) -> None:
    if not all(weight.isfinite().all() for weight in policy.parameters()):
        raise InputError("Training diverged. Lower learner.learning_rate.")


def _network(
    settings: Sb3, features: Features, more_inputs: int, extractor: Extractor, *parts: nn.Module
) -> Network:
    layers = [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear)]
    tensors = _named("patch", extractor.patches) | _named("dense", layers)
    shape = features.shape_for(settings.hidden, layers[-1].out_features, settings.activation)
    shape = replace(shape, inputs=shape.inputs + more_inputs)
    return Network(shape, {name: t.detach().cpu().numpy().copy() for name, t in tensors.items()})


def _named(kind: str, layers: Iterable[Any]) -> dict[str, torch.Tensor]:
    return {
        f"{kind}{i}.{part}": tensor
        for i, layer in enumerate(layers)
        for part, tensor in (("weight", layer.weight.T), ("bias", layer.bias))
    }

"""The actor's and the critic's losses on a stretch of play, and on good episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from rl.data.files import under
from rl.data.transitions import Transitions
from rl.lab.agents.a3c.model import SPREAD, SharedModel
from rl.lab.agents.a3c.settings import A3cSettings
from rl.models.sequences import sequences, unrolled
from rl.models.torch_trainer import Tensors
from rl.types import Array


class ActionTerms(NamedTuple):
    """A row per step. Only `advantage` carries no gradient."""

    log_probability: torch.Tensor
    entropy: torch.Tensor
    value: torch.Tensor
    advantage: torch.Tensor


def advantages(errors: Array, last: Array, decay: float) -> Array:
    """[n]: generalised advantage estimation, from [n] TD errors. `last` rows close an episode."""
    total = 0.0
    backwards = []
    for error, closes in zip(errors[::-1].tolist(), last[::-1].tolist(), strict=True):
        total = error if closes else error + decay * total
        backwards.append(total)
    return np.array(backwards[::-1], np.float32)


def action_terms(
    model: SharedModel,
    settings: A3cSettings,
    weights: Tensors,
    batch: Transitions,
    gae_lambda: float,
    memories: Sequence[Array | None] = (None, None),
) -> ActionTerms:
    """The terms of each step. `memories` are the networks' at the start of the batch."""
    steps = len(batch)
    rows = sequences(model.scales.features, batch, torch.from_numpy)
    outputs = [
        unrolled(shape, under(str(i), weights), rows, memories[i])
        for i, shape in enumerate(model.shapes)
    ]
    choice = outputs[0][:steps, : len(model.task.actions)]
    value = outputs[-1][:, -1]
    action = torch.from_numpy(batch.action)
    if model.task.actions.continuous:
        log_spread = weights[SPREAD]
        log_probability = -(((action - choice) / log_spread.exp()) ** 2 / 2 + log_spread).sum(dim=1)
        entropy = log_spread.sum()
    else:
        logs = choice.masked_fill(torch.from_numpy(~batch.allowed), -1e9).log_softmax(dim=1)
        log_probability = logs.gather(1, action[:, None])[:, 0]
        entropy = -(logs.exp() * logs).sum(dim=1)
    known = value.detach().numpy()
    signal = batch.penalised(settings.multiplier) / model.scales.scale
    errors = signal + settings.discount * known[rows.following] * ~batch.ended - known[:steps]
    advantage = advantages(errors, batch.last, settings.discount * gae_lambda)
    return ActionTerms(log_probability, entropy, value[:steps], torch.from_numpy(advantage))


def actor_critic_losses(
    settings: A3cSettings, terms: ActionTerms, unit: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The actor's and the critic's loss. `unit` is the usual size of an advantage."""
    log_probability, entropy, value, advantage = terms
    actor = -(log_probability * advantage).mean() / unit - settings.ent_coef * entropy.mean()
    return actor, ((value - value.detach() - advantage) ** 2).mean()


def self_imitation_losses(
    settings: A3cSettings, terms: ActionTerms, unit: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Only steps that went better than the critic now expects count."""
    gain = terms.advantage.clamp(min=0)
    actor = -(terms.log_probability * gain).mean() / unit
    critic = ((terms.value - terms.value.detach() - gain) ** 2).mean()
    return actor, settings.tuning.imitation_value_weight * critic

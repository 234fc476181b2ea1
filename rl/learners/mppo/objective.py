"""The losses of `mppo`'s networks on a minibatch."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rl.data.files import under
from rl.learners.mppo.settings import MppoSettings
from rl.models.network import Architecture, forward
from rl.models.torch_trainer import TORCH, Tensors

FORBIDDEN_LOGIT = -1e9
MAX_LOG_RATIO = 5  # keeps the probability ratio finite


class Minibatch(NamedTuple):
    """A row for each step."""

    inputs: Tensor  # [n, inputs]
    logit_mask: Tensor  # [n, outputs]: FORBIDDEN_LOGIT where a mask forbids the action, or 0
    drawn: Tensor  # [n, outputs]: the actor's with their noise, or those of the imitated action
    advantage: Tensor  # [n]
    value_targets: Tensor  # [n, the critic's outputs]
    old_log_probability: Tensor  # [n]: of `drawn`, as it was played

    def take(self, rows: Tensor) -> "Minibatch":
        """The minibatch of these rows."""
        return Minibatch(*(column.index_select(0, rows) for column in self))


class PolicyTerms(NamedTuple):
    """What the losses need of the actor."""

    log_probability: Tensor  # [n]: of the drawn actions
    entropy: Tensor  # a scalar, which includes the log barrier
    bounds_penalty: Tensor  # a scalar: how far the amounts' means lie out of range


@dataclass(frozen=True)
class Objective:
    """The losses, as functions of the weights of the actor and the critic."""

    settings: MppoSettings
    actor_shape: Architecture
    critic_shape: Architecture
    amounts: int  # see `output_places`
    choices: list[slice]
    totals: int  # how many of the critic's last outputs are plain totals

    def ppo_loss(self, weights: Tensors, batch: Minibatch, entropy_bonus: float) -> Tensor:
        """The clipped surrogate and the critic's loss, as one scalar."""
        clip_range = self.settings.clip_range
        policy = self.policy_terms(weights, batch)
        log_ratio = policy.log_probability - batch.old_log_probability
        ratio = log_ratio.clamp(max=MAX_LOG_RATIO).exp()
        clipped_ratio = ratio.clamp(1 - clip_range, 1 + clip_range)
        surrogate = torch.minimum(ratio * batch.advantage, clipped_ratio * batch.advantage)
        actor_loss = policy.bounds_penalty - surrogate.mean() - entropy_bonus * policy.entropy
        return actor_loss + self.critic_loss(weights, batch)

    def imitation_loss(self, weights: Tensors, batch: Minibatch) -> Tensor:
        """Behaviour cloning and the critic's loss, as one scalar. The noise keeps its size."""
        fixed_noise = {**weights, "log_deviation": weights["log_deviation"].detach()}
        policy = self.policy_terms(fixed_noise, batch)
        entropy_bonus = self.settings.tuning.imitation_entropy_bonus
        actor_loss = -policy.log_probability.mean() - entropy_bonus * policy.entropy
        return actor_loss + self.critic_loss(weights, batch)

    def critic_loss(self, weights: Tensors, batch: Minibatch) -> Tensor:
        """The squared error of the discounted values and of the plain totals, as one scalar."""
        values = forward(self.critic_shape, under("critic", weights), batch.inputs, TORCH)
        errors = (values - batch.value_targets).square().mean(0)
        values_loss = errors[: -self.totals].sum() / 2
        totals_loss = errors[-self.totals :].sum()
        return values_loss + self.settings.tuning.totals_weight * totals_loss

    def policy_terms(self, weights: Tensors, batch: Minibatch) -> PolicyTerms:
        """The terms of the whole action: a Gaussian for its amounts, a softmax for each choice."""
        outputs = forward(self.actor_shape, under("actor", weights), batch.inputs, TORCH)
        parts = [self._choice_terms(outputs, batch, columns) for columns in self.choices]
        if self.amounts:
            parts.insert(0, self._amount_terms(outputs, batch, weights["log_deviation"]))
        total = parts[0]
        for part in parts[1:]:
            total = PolicyTerms(*map(torch.add, total, part))
        return total

    def _amount_terms(self, outputs: Tensor, batch: Minibatch, log_std: Tensor) -> PolicyTerms:
        tuning = self.settings.tuning
        mean = outputs[:, : self.amounts]
        standardised = (batch.drawn[:, : self.amounts] - mean) / log_std.exp()
        return PolicyTerms(
            log_probability=-(standardised.square() / 2 + log_std).sum(1),
            entropy=tuning.amount_entropy_weight * log_std.mean(),
            bounds_penalty=(mean.abs() - tuning.max_mean).relu().square().mean(),
        )

    def _choice_terms(self, outputs: Tensor, batch: Minibatch, columns: slice) -> PolicyTerms:
        mask = batch.logit_mask[:, columns]
        log_probabilities = (outputs[:, columns] + mask).log_softmax(1)
        chosen = (batch.drawn[:, columns] + mask).argmax(1, keepdim=True)
        entropy = -(log_probabilities.exp() * log_probabilities).sum(1).mean()
        log_barrier = (log_probabilities * (mask == 0)).mean()
        return PolicyTerms(
            log_probability=log_probabilities.gather(1, chosen)[:, 0],
            entropy=entropy + self.settings.tuning.log_barrier_weight * log_barrier,
            bounds_penalty=outputs.new_zeros(()),
        )

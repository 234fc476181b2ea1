"""The losses of `mppo`'s networks on a minibatch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from rl.data.files import under
from rl.models.network import Architecture, forward
from rl.models.torch_trainer import TORCH, Tensors

# These were set by hand on the tasks of benchmarks/long_episodes.py.
TOTALS_WEIGHT, IMITATION_BONUS = 0.1, 0.2
BARRIER = 0.3  # unlike the entropy, the mean log-probability revives an action that has died out


class Minibatch(NamedTuple):
    inputs: Any
    logits_off: Any  # far below 0 for the actions that a mask forbids
    drawn: Any  # the actor's outputs with their noise, or those that stand for a rule's action
    advantage: Any
    targets: Any  # the critic's
    before: Any = None  # the log-probability of `drawn` as it was played


@dataclass(frozen=True)
class Objective:
    shapes: dict[str, Architecture]  # of the actor and the critic
    amounts: int  # see `output_places`
    choices: list[slice]
    totals: int  # how many of the critic's last outputs are plain totals
    clip_range: float

    def improving(self, weights: Tensors, rows: Minibatch, bonus: float) -> Any:
        now, entropy, overshoot = self.likelihood(weights, rows)
        ratio, reach = (now - rows.before).clamp(max=5).exp(), self.clip_range
        clipped = ratio.clamp(1 - reach, 1 + reach)
        gain = torch.minimum(ratio * rows.advantage, clipped * rows.advantage)
        return self._of_critic(weights, rows) + overshoot - gain.mean() - bonus * entropy

    def imitating(self, weights: Tensors, rows: Minibatch, bonus: float) -> Any:
        """The actor stays a little unsure, or it could never try anything but the rule."""
        fixed = dict(weights) | {"log_deviation": weights["log_deviation"].detach()}
        now, entropy, _ = self.likelihood(fixed, rows)
        return self._of_critic(weights, rows) - now.mean() - IMITATION_BONUS * entropy

    def likelihood(self, weights: Tensors, rows: Minibatch) -> Any:
        """The drawn actions' log-probabilities, the entropy, and how far means lie out of range."""
        inputs, logits_off, drawn = rows[:3]
        outputs = forward(self.shapes["actor"], under("actor", weights), inputs, TORCH)
        likelihood: Any = 0.0
        entropy = overshoot = likelihood
        if count := self.amounts:
            mean, log_deviation = outputs[:, :count], weights["log_deviation"]
            standard = (drawn[:, :count] - mean) / log_deviation.exp()
            likelihood = -(standard.square() / 2 + log_deviation).sum(1)
            entropy, overshoot = log_deviation.mean() / 4, (mean.abs() - 1.2).relu().square().mean()
        for at in self.choices:
            logs = (outputs[:, at] + logits_off[:, at]).log_softmax(1)
            chosen = (drawn[:, at] + logits_off[:, at]).argmax(1, keepdim=True)
            likelihood = likelihood + logs.gather(1, chosen)[:, 0]
            barrier = BARRIER * (logs * (logits_off[:, at] == 0)).mean()
            entropy = entropy - (logs.exp() * logs).sum(1).mean() + barrier
        return likelihood, entropy, overshoot

    def _of_critic(self, weights: Tensors, rows: Minibatch) -> Any:
        values = forward(self.shapes["critic"], under("critic", weights), rows.inputs, TORCH)
        errors = (values - rows.targets).square().mean(0)
        return errors[: -self.totals].sum() / 2 + TOTALS_WEIGHT * errors[-self.totals :].sum()

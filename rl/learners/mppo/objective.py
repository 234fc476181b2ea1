"""The gradients of `mppo`'s losses by its networks' outputs. A test holds them to autograd's.

Arrays here have a row for each output and a column for each step, since NumPy reduces a few long
rows much sooner than many short ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.learners.mppo.settings import MppoSettings
from rl.types import Array

FORBIDDEN_LOGIT = -1e9
MAX_LOG_RATIO = 5  # keeps the probability ratio finite


class Minibatch(NamedTuple):
    """Some steps of a round."""

    logit_mask: Array  # [outputs, n]: FORBIDDEN_LOGIT where a mask forbids the action, or 0
    taken: Array  # [outputs, n]: the amounts as drawn, and a 1 for each option that was chosen
    advantage: Array  # [n]
    value_targets: Array  # [the critic's outputs, n]
    old_log_probability: Array  # [n]: of the action, as it was played

    def take(self, steps: Array) -> "Minibatch":
        return Minibatch(*(each.take(steps, axis=-1) for each in self))


class PolicyTerms(NamedTuple):
    """What the losses need of the actor. A slope is by its [outputs, n] outputs."""

    log_probability: Array  # [n]: of the actions taken
    log_probability_slope: Array
    entropy_slope: Array  # of each step's entropy, which includes the log barrier
    standardised: Array  # [amounts, n]: each amount's noise, in standard deviations


class ActorGradient(NamedTuple):
    """That of the mean loss."""

    outputs: Array  # [outputs, n]
    log_std: Array  # [amounts], or empty where the loss leaves them alone
    loss: float  # without the entropy and the penalty on bounds


@dataclass(frozen=True)
class Objective:
    """An action has a Gaussian for its amounts, and a softmax for each choice."""

    settings: MppoSettings
    amounts: int  # see `output_places`
    choices: list[slice]
    totals: int  # how many of the critic's last outputs are plain totals

    def taken(self, drawn: Array, logit_mask: Array) -> Array:
        """A minibatch's `taken`, from the actor's [outputs, n] outputs with their noise."""
        taken = drawn.copy()
        for options in self.choices:
            chosen = (drawn[options] + logit_mask[options]).argmax(axis=0)
            taken[options] = chosen == np.arange(options.stop - options.start)[:, None]
        return taken

    def ppo_gradient(
        self, outputs: Array, log_std: Array, batch: Minibatch, entropy_bonus: float
    ) -> ActorGradient:
        """Of the clipped surrogate, the entropy bonus and a penalty on means out of range."""
        tuning, clip_range = self.settings.tuning, self.settings.clip_range
        policy = self.policy_terms(outputs, log_std, batch)
        log_ratio = policy.log_probability - batch.old_log_probability
        ratio = np.exp(np.minimum(log_ratio, MAX_LOG_RATIO))
        plain = ratio * batch.advantage
        clipped = ratio.clip(1 - clip_range, 1 + clip_range) * batch.advantage
        weight = plain * ((plain <= clipped) & (log_ratio < MAX_LOG_RATIO))

        by_outputs = -weight * policy.log_probability_slope - entropy_bonus * policy.entropy_slope
        by_log_std = np.zeros(0)
        if self.amounts:
            means = outputs[: self.amounts]
            beyond = means - means.clip(-tuning.max_mean, tuning.max_mean)
            by_outputs[: self.amounts] += 2 * beyond / self.amounts
            by_log_std = (weight * (1 - np.square(policy.standardised))).mean(axis=1)
            by_log_std -= entropy_bonus * tuning.amount_entropy_weight / self.amounts
        loss = -float(np.minimum(plain, clipped).mean())
        return ActorGradient(by_outputs / len(ratio), by_log_std, loss)

    def imitation_gradient(self, outputs: Array, log_std: Array, batch: Minibatch) -> ActorGradient:
        """Of behaviour cloning with an entropy bonus. The noise keeps its size."""
        policy = self.policy_terms(outputs, log_std, batch)
        entropy_bonus = self.settings.tuning.imitation_entropy_bonus
        by_outputs = -policy.log_probability_slope - entropy_bonus * policy.entropy_slope
        loss = -float(policy.log_probability.mean())
        return ActorGradient(by_outputs / outputs.shape[1], np.zeros(0), loss)

    def critic_gradient(self, values: Array, batch: Minibatch) -> tuple[Array, float]:
        """That of the squared errors of the values and of the plain totals, and that loss."""
        weights = np.ones((len(values), 1), np.float32)
        weights[-self.totals :] = 2 * self.settings.tuning.totals_weight
        errors = values - batch.value_targets
        gradient = errors * (weights / values.shape[1])
        return gradient, float(np.vdot(errors, gradient)) / 2

    def policy_terms(self, outputs: Array, log_std: Array, batch: Minibatch) -> PolicyTerms:
        amounts = slice(self.amounts)
        std = np.exp(log_std)[:, None]
        standardised = (batch.taken[amounts] - outputs[amounts]) / std
        log_probability = -np.square(standardised).sum(axis=0) / 2 - log_std.sum()
        slope, entropy_slope = np.zeros_like(outputs), np.zeros_like(outputs)
        slope[amounts] = standardised / std

        for options in self.choices:
            logits = outputs[options] + batch.logit_mask[options]
            logits -= logits.max(axis=0)
            probabilities = np.exp(logits)
            total = probabilities.sum(axis=0)
            probabilities /= total
            logs = logits - np.log(total)
            log_probability += (batch.taken[options] * logs).sum(axis=0)
            slope[options] = batch.taken[options] - probabilities

            terms = probabilities * logs
            is_allowed = (batch.logit_mask[options] == 0).astype(np.float32)
            barrier_slope = (is_allowed - probabilities * is_allowed.sum(axis=0)) / len(logits)
            entropy_slope[options] = probabilities * terms.sum(axis=0) - terms
            entropy_slope[options] += self.settings.tuning.log_barrier_weight * barrier_slope
        return PolicyTerms(log_probability, slope, entropy_slope, standardised)

"""Weights under which logged actions no longer depend on anything that the columns lack.

A step's ratio is the probability of its action given the columns, over the stated propensity. Its
weight is the product of the ratios of a few steps up to it (Robins, Hernán and Brumback, 2000).
Where the columns explain the propensities, all weights are about 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.models.behaviour import fit_behaviour, probabilities
from rl.models.dynamics.inputs import StepInputs
from rl.models.network import Network
from rl.ops.clusters import Sampling, p_value_of_scores
from rl.types import Array

FALSE_ALARM_RATE = 0.01  # of each test that lengthens the window
LEAST_EFFECTIVE_SHARE = 0.1  # of the steps, which a longer window must leave; set by hand
LONGEST_WINDOW = 12
MISFIT = 0.15  # true propensities give ratios whose mean is 1; set by hand


@dataclass(frozen=True)
class Deconfounding:
    """How to weigh the steps of logs like those that it was fitted on."""

    inputs: StepInputs
    behaviour: Network | None = None  # None where no propensity says more than the action does
    window: int = 0  # the steps whose ratios count, the step itself included
    is_refuted: bool = False  # the stated propensities do not fit how often the actions were taken

    @classmethod
    def fit(cls, batch: Transitions, inputs: StepInputs, rng: np.random.Generator) -> Self:
        """The window grows while the ratio before it still predicts the reward or a cost."""
        if batch.propensity is None:
            return cls(inputs)
        if _depends_only_on_the_action(batch):
            return cls(inputs, is_refuted=_misses_the_shares(batch))
        found = cls(inputs, fit_behaviour(batch, inputs.features, rng), 1)
        ratios = np.exp(found._log_ratios(batch))
        error = Sampling(batch.episode).error(ratios)
        if abs(ratios.mean() - 1) > max(MISFIT, 3 * error):
            return cls(inputs, is_refuted=True)
        while found.window < min(batch.longest, LONGEST_WINDOW) and found._leaves_a_trace(batch):
            longer = cls(inputs, found.behaviour, found.window + 1)
            weights = longer.weights(batch)
            if weights.sum() ** 2 < LEAST_EFFECTIVE_SHARE * len(batch) * (weights @ weights):
                break
            found = longer
        return found

    def weights(self, batch: Transitions) -> Array:
        """[n], with a mean of 1."""
        if self.behaviour is None or batch.propensity is None:
            return np.ones(len(batch))
        ratios = self._log_ratios(batch)
        logs = sum(_earlier(batch, ratios, lag) for lag in range(self.window))
        return np.asarray(len(batch) * special.softmax(logs))

    def _log_ratios(self, batch: Transitions) -> Array:
        assert self.behaviour
        assert batch.propensity is not None
        seen = self.inputs.features(batch.observation, batch.step)
        usual = probabilities(self.behaviour, seen, batch.allowed)
        return np.log(usual[np.arange(len(batch)), batch.action] + 1e-12) - np.log(batch.propensity)

    def _leaves_a_trace(self, batch: Transitions) -> bool:
        """Whether the ratio just before the window, beside its action, predicts an outcome."""
        weights = self.weights(batch)
        design = np.column_stack([self.inputs.of_steps(batch), np.ones(len(batch))])
        by_action = self._log_ratios(batch)[:, None] * self.inputs.of_actions(batch.action)
        traces = _earlier(batch, by_action, self.window)
        p_values = p_value_of_scores(traces, batch.signals, design, weights, batch.episode)
        return bool(p_values.min() * len(p_values) < FALSE_ALARM_RATE)


def _depends_only_on_the_action(batch: Transitions) -> bool:
    """Whether the stated propensities are those of one fixed lottery."""
    assert batch.propensity is not None
    pairs = np.unique(np.column_stack([batch.action, batch.propensity]), axis=0)
    return len(pairs) == len(np.unique(batch.action))


def _misses_the_shares(batch: Transitions) -> bool:
    """Whether the actions were taken clearly more or less often than such a lottery says."""
    assert batch.propensity is not None
    shares = np.bincount(batch.action)[batch.action] / len(batch)
    luck = np.sqrt(batch.propensity * (1 - batch.propensity) / len(batch))
    return bool((np.abs(shares - batch.propensity) > 4 * luck + MISFIT * batch.propensity).any())


def _earlier(batch: Transitions, values: Array, lag: int) -> Array:
    """Each step's values of so many steps before it, or 0 where its episode had not begun."""
    return np.asarray((np.roll(values, lag, axis=0).T * (batch.step >= lag)).T)

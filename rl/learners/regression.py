"""Fitting a Q-function to fixed targets, whatever the scale of reward and cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.errors import check_loss
from rl.learners.problem import Problem
from rl.models.features import blocks
from rl.models.network import Activation, Network, initial_weights
from rl.models.q_function import QFunction
from rl.models.schedule import minibatches
from rl.models.training import OptimizerSettings, trainer_for
from rl.types import Array

ROWS_TO_RECENTRE = 4_000  # enough for a mean at each time step, and quick
PRIOR_ROWS = 10  # shrinks the baseline of a rarely reached time step; set by hand


@dataclass(frozen=True)
class RegressionSettings:
    """The network, and how it is trained."""

    hidden: tuple[int, ...]
    activation: Activation
    descent: OptimizerSettings
    batch_size: int
    cost_clamp: tuple[float, float] | None
    sharpness: float = 1.0  # a factor on the first layer's initial weights


class Sample(NamedTuple):
    """A row for each transition to regress on."""

    inputs: Array
    time: Array
    action: Array
    targets: Array  # [n, heads, 1 + costs]


class Regression:
    """Trains a value shared by all actions plus an advantage for each, in units of `scale`.

    Sharing lets every transition inform every action, and weight decay then pulls rarely tried
    actions toward the others rather than toward zero.
    """

    def __init__(
        self, problem: Problem, heads: int, training: RegressionSettings, rng: np.random.Generator
    ) -> None:
        features = problem.features
        self._training = training
        self._actions = len(problem.batch.task.actions)
        self.scale = signal_scales(problem).astype(np.float32)
        outputs = (self._actions + 1) * heads * len(self.scale)
        self._shape = features.shape_for(training.hidden, outputs, training.activation)
        weights = initial_weights(self._shape, rng, last_gain=0.0)
        for part in ("weight", "bias"):
            weights[f"dense0.{part}"] *= training.sharpness
        self._trainer = trainer_for(weights, training.descent, self._shape, self._actions)
        self.baseline = np.zeros((features.steps, heads, len(self.scale)), np.float32)
        self._limits = _limits(problem, training.cost_clamp)

    def q_function(self) -> QFunction:
        """The model so far, with the shared value and the scale folded into its last layer."""
        weights = self._trainer.arrays()
        for part in ("weight", "bias"):
            name = f"{self._shape.output_layer}.{part}"
            leading = weights[name].shape[:-1]
            by_action = weights[name].reshape(*leading, self._actions + 1, -1, len(self.scale))
            folded = (by_action[..., :-1, :, :] + by_action[..., -1:, :, :]) * self.scale
            weights[name] = folded.reshape(*leading, -1)
        shape = replace(self._shape, outputs=self._actions * self.baseline[0].size)
        return QFunction(Network(shape, weights), self.baseline.copy(), self._limits)

    def start_from(self, q: QFunction) -> None:
        """Take over the values of a network of the same shape. It must come before any training."""
        weights = dict(q.network.weights)
        for part in ("weight", "bias"):
            name = f"{self._shape.output_layer}.{part}"
            leading = weights[name].shape[:-1]
            whole = weights[name].reshape(*leading, self._actions, -1, q.signals) / self.scale
            shared = whole.mean(axis=-3, keepdims=True)
            weights[name] = np.concatenate([whole - shared, shared], axis=-3).reshape(*leading, -1)
        self._trainer = trainer_for(weights, self._training.descent, self._shape, self._actions)
        self.baseline = q.baseline.copy()

    def recentre(self, sample: Sample, share: float) -> None:
        """Let the baseline of each time step absorb that step's mean error."""
        thinned = Sample(*(column[thinning(len(sample.time))] for column in sample))
        self.shift(thinned.time, self._residuals(thinned), share)

    def shift(self, time: Array, residuals: Array, share: float) -> None:
        """Move the baseline by `share` of the mean [n, heads, signals] residuals at each time."""
        order = np.argsort(time, kind="stable")
        times, firsts, counts = np.unique(time[order], return_index=True, return_counts=True)
        sums = np.add.reduceat(residuals[order], firsts)
        self.baseline[times] += share * sums / (counts + PRIOR_ROWS)[:, None, None]

    def fit(self, sample: Sample, rates: Array, rng: np.random.Generator) -> float:
        """A step at each of `rates`, on minibatches of the sample. Returns the mean loss."""
        wanted = (sample.targets - self.baseline[sample.time]) / self.scale
        return self.descend(sample.inputs, sample.action, wanted, rates, rng)

    def descend(
        self, inputs: Any, action: Any, wanted: Any, rates: Array, rng: np.random.Generator
    ) -> float:
        """Steps towards `wanted`, an array or tensor of targets less the baseline, over `scale`."""
        batches = minibatches(len(wanted), len(rates), self._training.batch_size, rng)
        data = inputs, action, wanted.reshape(len(wanted), -1)
        return check_loss(self._trainer.fit(data, batches, rates))

    def errors(self, sample: Sample) -> Array:
        """[n]: each row's squared error."""
        return ((self._residuals(sample) / self.scale) ** 2).mean(axis=(1, 2), dtype=np.float64)

    def state(self) -> dict[str, Array]:
        """The weights, the optimiser's moments and the baseline."""
        return self._trainer.state() | {"baseline": self.baseline}

    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`."""
        self._trainer.restore(state)
        self.baseline = state["baseline"].copy()

    def _residuals(self, sample: Sample) -> Array:
        q = self.q_function()
        residuals = sample.targets.copy()
        for at in blocks(len(residuals), 8 * self._shape.outputs):
            estimates = q.unclamped(sample.inputs[at], sample.time[at])
            taken = estimates[np.arange(len(estimates)), sample.action[at]]
            residuals[at] -= taken.reshape(len(taken), -1, q.signals)
        return residuals


def thinning(rows: int) -> slice:
    """Evenly spaced rows of a sample, no more than `recentre` needs."""
    return slice(None, None, ceil(rows / ROWS_TO_RECENTRE))


def signal_scales(problem: Problem) -> Array:
    """[1 + costs]: how much an episode's reward and costs vary in the data. None is ever zero."""
    each = zip(problem.batch.signals.T, problem.discounts, strict=True)
    return np.array([_spread(problem.batch, signal, discount) for signal, discount in each])


def usual_multiplier(problem: Problem) -> Array:
    """[costs]: for each, the multiplier at which it and the reward vary alike."""
    scales = signal_scales(problem)
    return scales[0] / scales[1:]


def _spread(batch: Transitions, signal: Array, discount: float) -> float:
    spread = max(batch.totals(signal, discount).std(), signal.std())
    largest = np.abs(signal).max()
    return float(spread if spread > 1e-6 * largest else largest or 1.0)


def _limits(problem: Problem, cost_clamp: tuple[float, float] | None) -> Array:
    """[2, 1 + costs]: the least and greatest values that the steps in the data could add up to.

    A step that ends its episode can come only once, and any other can repeat to the horizon.
    """
    batch = problem.batch
    limits = []
    for signal, discount in zip(batch.signals.T, problem.discounts, strict=True):
        endless = batch.task.continuing and discount < 1
        steps = 1 / (1 - discount) if endless else max(batch.longest, problem.features.steps)
        repeatable = signal[~batch.ended]
        once = np.array([signal.min(initial=0), signal.max(initial=0)], float)
        repeated = np.array([repeatable.min(initial=0), repeatable.max(initial=0)], float)
        limits.append(once + (steps - 1) * repeated)
    limits[1:] = np.minimum(limits[1:], problem.most_cost)
    if cost_clamp:
        limits[1:] = [np.array(cost_clamp)] * batch.task.cost_count
    return np.array(limits, np.float32).T

"""An ensemble that predicts the mean and the spread of bounded numbers.

A mean is a linear function, plus a network's correction, clamped to the numbers' range. The linear
part is exact where a quantity only adds up, and the clamp is exact where it saturates. For a
flag, the two parts give the log-odds.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from rl.data.task import Task
from rl.models.dynamics.logistic import logistic_weights
from rl.models.network import Network
from rl.models.training import make_mlp
from rl.models.whitening import for_plain_inputs, whitening_of
from rl.types import Array

# Set by hand on the tasks of benchmarks/learned_model.py.
WIDTHS = (64, 192)  # two units for each input, within these
BATCH_SIZE = 256
LEARNING_RATE = 6e-3
MOST_EPOCHS = 30
LOG_DEVIATIONS = (-3.5, 3.0)  # in units of the linear part's error
DEVIATION_WEIGHT = 0.1  # in the loss, beside the mean's
LARGEST_SQUARE = 30.0  # of a standardised error, in the gradient of a deviation
RIDGE = 1e-6
ROWS_FOR_LINEAR = 10_000
AT_A_BOUND = 0.005  # an extreme value that so many of the rows share is taken for a bound
EXACT = 1e-4  # a smaller error, as a share of the range, needs no network
MOST_FLAGS = 8  # with more, as of a category, they are learned as plain numbers
QUIET = 0.1  # of the usual deviation; such a row's residual says nothing of the noise


class Examples(NamedTuple):
    """What to learn from, with a row for each step."""

    inputs: Array  # [n, inputs], of about unit size
    targets: Array  # [n, outputs]
    offsets: Array  # [n, outputs]: the change from these is what is learned

    @classmethod
    def of(cls, inputs: Array, targets: Array) -> "Examples":
        """Those of numbers that are learned as they are, and not as changes."""
        return cls(inputs, targets.astype(np.float32), np.zeros(targets.shape, np.float32))

    def take(self, rows: Array | slice) -> "Examples":
        return Examples(*(each[rows] for each in self))


class Size(NamedTuple):
    """How large an ensemble is, and how it trains."""

    members: int
    updates: int  # of each
    width: int
    device: str = "cpu"
    reach: float = (
        0.1  # how far it predicts past an extreme that is no bound, as a share of the range
    )


def width_for(task: Task) -> int:
    """That of the hidden layers, for a model of the task's steps."""
    return int(np.clip(2 * (task.layout.inputs + len(task.actions)), *WIDTHS))


@dataclass(frozen=True)
class Regressor:
    """Arrays are [outputs], unless they say otherwise."""

    linear: Array  # [inputs, outputs]
    intercept: Array
    scale: Array  # of the linear part's error, which is the networks' unit
    low: Array
    high: Array
    flags: Array  # the numbers of the outputs that are learned as log-odds
    networks: tuple[Network, ...] = ()  # each gives the corrections, and then the log deviations

    @classmethod
    def fit(cls, examples: Examples, size: Size, rng: np.random.Generator) -> Self:
        inputs, targets, offsets = examples
        low, high = _bounds(targets, size.reach)
        linear, intercept = _linear_part(examples, low, high)
        base = offsets + inputs @ linear + intercept
        scale = np.sqrt(np.square(base.clip(low, high) - targets).mean(axis=0))
        scale[scale <= EXACT * (high - low)] = 0
        flags = np.flatnonzero(((targets == 0) | (targets == 1)).all(axis=0) & (scale > 0))
        flags = flags[: MOST_FLAGS * (len(flags) <= MOST_FLAGS)]
        if not scale.any():
            return cls(linear, intercept, scale, low, high, flags)

        is_learned = scale > 0
        units = np.where(is_learned, scale, 1)
        wanted = [(each - base) / units * is_learned for each in (targets, low, high)]
        design, some = _design_of(examples)
        for i in flags:
            *linear[:, i], intercept[i] = logistic_weights(design, some.targets[:, i])
            scale[i] = 1
            wanted[0][:, i], wanted[1][:, i] = targets[:, i], inputs @ linear[:, i] + intercept[i]
        whitening = whitening_of(inputs)
        centre = inputs.mean(axis=0)
        whitened = (inputs - centre) @ whitening
        stacked = np.stack(wanted, 1)
        trained = (_trained(whitened, stacked, flags, size, rng) for _ in range(size.members))
        networks = tuple(for_plain_inputs(each, centre, whitening) for each in trained)
        return cls(linear, intercept, scale, low, high, flags, networks)

    def predict(self, inputs: Array, offsets: Array | float, member: int) -> tuple[Array, Array]:
        """One member's [n, outputs] means and standard deviations.

        They are stored by columns, since NumPy is slow on many short rows.
        """
        mean = (self.linear.T @ inputs.T).T + self.intercept
        if not self.networks:
            return self.clamped(mean + offsets), np.zeros_like(mean)
        outputs = np.asfortranarray(self.networks[member](inputs))
        count = len(self.scale)
        mean += self.scale * outputs[:, :count]
        chances = special.expit(mean[:, self.flags])
        mean += offsets
        mean[:, self.flags] = chances
        log_deviation = np.minimum(outputs[:, count:], LOG_DEVIATIONS[1])
        return self.clamped(mean), self.scale * np.exp(np.maximum(log_deviation, LOG_DEVIATIONS[0]))

    def clamped(self, values: Array) -> Array:
        return np.minimum(np.maximum(values, self.low), self.high)

    def residuals(self, examples: Examples, member: int, rng: np.random.Generator) -> Array:
        """[n, outputs]: each row's error in standard deviations, which keeps the noise's tails."""
        mean, deviation = self.predict(examples.inputs, examples.offsets, member)
        residuals = (examples.targets - mean) / np.where(deviation > 0, deviation, np.inf)
        is_quiet = deviation < QUIET * np.sqrt(np.square(deviation).mean(axis=0))
        for column, quiet in zip(residuals.T, is_quiet.T, strict=True):
            column[quiet] = rng.choice(column[~quiet], quiet.sum())
        return residuals


def _bounds(targets: Array, reach: float) -> tuple[Array, Array]:
    """[outputs] each: the least and the greatest value to predict."""
    ends = np.array([targets.min(axis=0), targets.max(axis=0)])
    is_shared = np.array([(targets == end).sum(axis=0) for end in ends])
    is_bound = is_shared > max(1, AT_A_BOUND * len(targets))
    is_bound |= ((targets == 0) | (targets == 1)).all(axis=0)
    beyond = reach * np.ptp(ends, axis=0) * ~is_bound
    return ends[0] - beyond[0], ends[1] + beyond[1]


def _design_of(examples: Examples) -> tuple[Array, Examples]:
    """Enough of the examples for a linear fit, and their inputs beside a column of ones."""
    some = examples.take(np.s_[:: len(examples.inputs) // ROWS_FOR_LINEAR + 1])
    return np.column_stack([some.inputs, np.ones(len(some.inputs))]).astype(float), some


def _linear_part(examples: Examples, low: Array, high: Array) -> tuple[Array, Array]:
    """Ridge regression's weights and intercepts.

    An output that saturates is fitted on its other rows alone, if that is better on them all.
    """
    design, (_, targets, offsets) = _design_of(examples)
    changes = targets - offsets

    def solved(rows: Array, wanted: Array) -> Array:
        gram = rows.T @ rows + RIDGE * len(rows) * np.eye(rows.shape[1])
        return np.linalg.solve(gram, rows.T @ wanted)

    weights = solved(design, changes)
    is_inside = (targets > low) & (targets < high)
    counts = is_inside.sum(axis=0)
    for i in np.flatnonzero((counts < len(design)) & (counts > 5 * design.shape[1])):
        inside = is_inside[:, i]
        both = np.column_stack([weights[:, i], solved(design[inside], changes[inside, i])])
        predicted = (offsets[:, [i]] + design @ both).clip(low[i], high[i])
        weights[:, i] = both[:, np.square(predicted - targets[:, [i]]).sum(axis=0).argmin()]
    return weights[:-1].astype(np.float32), weights[-1].astype(np.float32)


def _trained(
    inputs: Array, wanted: Array, flags: Array, size: Size, rng: np.random.Generator
) -> Network:
    """`wanted` is [n, 3, outputs]: the corrections that reach the target, and the two bounds.

    For the `flags`, it holds the flag and then the linear part's log-odds.
    """
    count = wanted.shape[2]
    mlp = make_mlp((inputs.shape[1], size.width, size.width, 2 * count), size.device, rng)
    updates = min(size.updates, MOST_EPOCHS * len(inputs) // BATCH_SIZE + 1)
    for update, rows in enumerate(rng.integers(len(inputs), size=(updates, BATCH_SIZE))):
        forward_pass = mlp.forward(inputs[rows])
        outputs, own = forward_pass.outputs, wanted[rows]
        gradient = loss_gradient(outputs, own)
        for i in flags:
            gradient[:, i] = special.expit(own[:, 1, i] + outputs[:, i]) - own[:, 0, i]
            gradient[:, count + i] = 0
        mlp.backward(forward_pass, gradient / BATCH_SIZE)
        mlp.step(LEARNING_RATE * (1 - update / updates))
    return mlp.network()


def loss_gradient(outputs: Array, wanted: Array) -> Array:
    """[n, 2 * outputs]: that of a Gaussian's negative log-likelihood, with two changes.

    A mean's error passes through the clamp, so that the clamped mean is unbiased. It is divided by
    the deviation and not its square, so that noisy rows are still learned (Seitzer et al., 2022).
    """
    target, low, high = wanted.transpose(1, 0, 2)
    count = target.shape[1]
    log_deviation = outputs[:, count:]
    least, greatest = LOG_DEVIATIONS
    clamped_log = np.minimum(np.maximum(log_deviation, least), greatest)
    error = (np.minimum(np.maximum(outputs[:, :count], low), high) - target) / np.exp(clamped_log)
    by_deviation = 1 - np.minimum(error * error, LARGEST_SQUARE) + log_deviation - clamped_log
    return np.concatenate([error, DEVIATION_WEIGHT * by_deviation], axis=1)

"""Minibatches and learning-rate schedules."""

from math import ceil

import numpy as np

from rl.types import Array


def decay(steps: int) -> Array:
    """[steps] shares of the learning rate: whole for the first half, then linear down to zero."""
    return np.minimum(1, 2 * (1 - np.arange(steps) / steps))


def minibatches(rows: int, steps: int, size: int, rng: np.random.Generator) -> Array:
    """[steps, size] row numbers, from as many shuffled passes as that takes."""
    passes = np.tile(np.arange(rows), (ceil(steps * size / rows), 1))
    return rng.permuted(passes, axis=1).ravel()[: steps * size].reshape(steps, size)


def linear_schedule(first: float, last: float, step: int, steps: float) -> float:
    """A straight line from `first` to `last` over so many steps, and `last` from then on."""
    return last + (first - last) * max(0.0, 1 - step / steps) if steps else last

"""Whether further inputs help to predict each of some outputs, on episodes that were held out."""

import numpy as np

from rl.models.dynamics.regressor import Examples, Regressor, Size
from rl.types import Array

# Set by hand on the tasks of benchmarks/learned_model.py.
QUICK = Size(members=1, updates=400, width=48)
HELD_OUT_EVERY = 4  # episodes
MOST_ROWS = 15_000
STANDARD_ERRORS = 3.0


def helps(
    examples: Examples,
    further: Array,
    episode: Array,
    least_gain: float,
    negligible: float,
    rng: np.random.Generator,
) -> Array:
    """[outputs]: whether [n, inputs] `further` ones lower the squared error by `least_gain` of it.

    A gain under `negligible`, as a share of the variance of the output's change, does not count.
    """
    rows = np.sort(rng.permutation(len(episode))[:MOST_ROWS])
    is_held_out = episode[rows] % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
    if is_held_out.sum() < 2 or is_held_out.all():
        return np.zeros(examples.targets.shape[1], bool)

    def squared_errors(given: Examples) -> Array:
        regressor = Regressor.fit(given.take(rows[~is_held_out]), QUICK, rng)
        inputs, targets, offsets = given.take(rows[is_held_out])
        return np.square(regressor.predict(inputs, offsets, 0)[0] - targets)

    without = squared_errors(examples)
    floor = negligible * (examples.targets - examples.offsets).var(axis=0)
    if (without.mean(axis=0) <= floor).all():
        return np.zeros(len(floor), bool)
    with_further = examples._replace(inputs=np.hstack([examples.inputs, further]))
    gains = without - squared_errors(with_further)
    noise = STANDARD_ERRORS * gains.std(axis=0) / np.sqrt(len(gains))
    needed = np.max([least_gain * without.mean(axis=0), floor, noise], axis=0)
    return np.asarray(gains.mean(axis=0) > needed)

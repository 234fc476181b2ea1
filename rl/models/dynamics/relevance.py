"""Whether further inputs help to predict each of some outputs, on episodes that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl.models.dynamics.regressor import Examples, Regressor, Size
from rl.types import Array

# Set by hand on the tasks of benchmarks/learned_model.py.
QUICK = Size(members=1, updates=400, width=48)
HELD_OUT_EVERY = 4  # episodes
MOST_ROWS = 15_000
STANDARD_ERRORS = 3.0


class Bar(NamedTuple):
    """The least fall in an output's squared error that counts."""

    share_of_error: float
    share_of_variance: float  # of the output's change
    quantile: float = 1.0  # larger squares are cut to this one, so that a few cannot drown the rest


def helps(
    examples: Examples,
    further: Array,
    episode: Array,
    bars: Sequence[Bar],
    rng: np.random.Generator,
) -> Array:
    """[outputs]: whether [n, inputs] `further` ones lower the squared error by any of the bars."""
    rows = np.sort(rng.permutation(len(episode))[:MOST_ROWS])
    is_held_out = episode[rows] % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
    never = np.zeros(examples.targets.shape[1], bool)
    if is_held_out.sum() < 2 or is_held_out.all():
        return never

    def squared_errors(given: Examples) -> Array:
        regressor = Regressor.fit(given.take(rows[~is_held_out]), QUICK, rng)
        inputs, targets, offsets = given.take(rows[is_held_out])
        return np.square(regressor.predict(inputs, offsets, 0)[0] - targets)

    changes = examples.targets - examples.offsets
    squares = np.square(changes - changes.mean(axis=0))
    floors = [bar.share_of_variance * _cut(squares, squares, bar).mean(axis=0) for bar in bars]
    without = squared_errors(examples)
    if (without.mean(axis=0) <= np.min(floors, axis=0)).all():
        return never
    with_further = squared_errors(examples._replace(inputs=np.hstack([examples.inputs, further])))
    passed = []
    for bar, floor in zip(bars, floors, strict=True):
        before, after = (_cut(each, without, bar) for each in (without, with_further))
        gains = before - after
        noise = STANDARD_ERRORS * gains.std(axis=0) / np.sqrt(len(gains))
        needed = np.max([bar.share_of_error * before.mean(axis=0), floor, noise], axis=0)
        passed.append(gains.mean(axis=0) > needed)
    return np.asarray(np.any(passed, axis=0))


def _cut(squares: Array, reference: Array, bar: Bar) -> Array:
    """[n, outputs] squares, none of which passes the bar's quantile of the `reference` ones."""
    if bar.quantile == 1:
        return squares
    return np.asarray(np.minimum(squares, np.quantile(reference, bar.quantile, axis=0)))

"""Drawing from a regressor, with the noise that real steps had."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.models.dynamics.regressor import Examples, Regressor, Size
from rl.models.dynamics.steps import Luck
from rl.types import Array


@dataclass(frozen=True)
class Sampler:
    """A regressor whose draws respect flags and whole numbers."""

    regressor: Regressor
    residuals: Array  # [members, real steps, outputs]
    whole: Array  # the outputs that are whole numbers
    flags: Array  # those that are 0 or 1, whose mean is a probability

    @classmethod
    def fit(
        cls,
        examples: Examples,
        size: Size,
        rng: np.random.Generator,
        is_usable: Array,
        weights: Array | None = None,
    ) -> Self:
        """It learns from the usable examples, drawn by any weights. Others borrow their noise."""
        rows = np.flatnonzero(is_usable)
        targets = examples.targets[rows]
        is_flag = ((targets == 0) | (targets == 1)).all(axis=0)
        is_whole = (targets % 1 == 0).all(axis=0) & ~is_flag
        if weights is not None:
            rows = rows[drawn_by(weights[rows], rng)]
        used = examples.take(rows)
        regressor = Regressor.fit(used, size, rng)
        residuals = np.array([regressor.residuals(used, k, rng) for k in range(size.members)])
        if weights is not None or not is_usable.all():
            lenders = rng.integers(len(rows), size=len(is_usable))
            lenders[rows] = np.arange(len(rows))
            residuals = residuals[:, lenders]
        return cls(regressor, residuals, *map(np.flatnonzero, (is_whole, is_flag)))

    def draw(self, inputs: Array, offsets: Array | float, luck: Luck) -> tuple[Array, Array]:
        """[n, outputs] draws, and their means."""
        mean, deviation = self.regressor.predict(inputs, offsets, luck.member)
        deviation *= self.residuals[luck.member].take(luck.rows, axis=0)
        drawn = self.regressor.clamped(mean + deviation)
        if len(self.whole):
            drawn[:, self.whole] = drawn[:, self.whole].round()
        if len(self.flags):
            chances = mean[:, self.flags]
            drawn[:, self.flags] = luck.rng.random(chances.shape, np.float32) < chances
        return drawn, mean


def drawn_by(weights: Array, rng: np.random.Generator) -> Array:
    """As many places as have any weight, each about as often as its weight says."""
    weights = weights if weights.any() else np.ones(len(weights))
    ends, count = np.cumsum(weights, dtype=float), np.count_nonzero(weights)
    return np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])

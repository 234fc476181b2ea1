"""Drawing a replay's episodes by their errors (Schaul et al., 2016)."""

import numpy as np

from rl.types import Array

MAX_WEIGHT = 0.9  # the weight of an episode's largest error against its mean, as in R2D2
LEAST = 1e-3  # so that every episode can be drawn


class Priorities:
    """`errors` holds one for each of the replay's episodes, oldest first."""

    def __init__(self, power: float) -> None:
        self._power, self.errors = power, np.empty(0)

    def extend(self, added: int, kept: int) -> None:
        """New episodes get the greatest error so far, so they are soon drawn. Old ones drop out."""
        first = self.errors.max() if len(self.errors) else 1.0
        self.errors = np.append(self.errors, np.full(added, first))[-kept:]

    def draw(self, count: int, importance: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Episodes, and weights that at `importance` 1 make up for how often each is drawn."""
        odds = self.errors**self._power
        totals = odds.cumsum()
        drawn = totals[:-1].searchsorted(rng.random(count) * totals[-1], side="right")
        weights = (odds[drawn] / odds.mean()) ** -importance
        return drawn, weights

    def update(self, drawn: Array, starts: Array, errors: Array) -> None:
        """`errors` has a row per step, and each episode's rows begin at its one of `starts`."""
        mean = np.add.reduceat(errors, starts) / np.diff(starts, append=len(errors))
        self.errors[drawn] = (
            MAX_WEIGHT * np.maximum.reduceat(errors, starts) + (1 - MAX_WEIGHT) * mean + LEAST
        )

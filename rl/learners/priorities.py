"""Drawing a replay's episodes by their errors (Schaul et al., 2016)."""

import numpy as np

from rl.kinds import Array

LEANING = 0.9  # to an episode's largest error, rather than its mean
LEAST = 1e-3


class Priorities:
    """`errors` holds one for each of the replay's episodes, oldest first."""

    def __init__(self, power: float) -> None:
        self._power, self.errors = power, np.empty(0)

    def extend(self, added: int, kept: int) -> None:
        """New episodes get the greatest, so that they are soon seen. The oldest are forgotten."""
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
            LEANING * np.maximum.reduceat(errors, starts) + (1 - LEANING) * mean + LEAST
        )

"""Drawing a replay's episodes by their errors (Schaul et al., 2016)."""

import numpy as np

from rl.types import Array


class Priorities:
    """`errors` holds one for each of the replay's episodes, oldest first."""

    def __init__(self, power: float, max_error_weight: float, min_priority: float) -> None:
        self._power = power
        self._max_error_weight = max_error_weight
        self._min_priority = min_priority
        self.errors = np.empty(0)

    def extend(self, added: int, kept: int) -> None:
        """New episodes get the greatest error so far, so they are soon drawn. Old ones drop out."""
        first = self.errors.max() if len(self.errors) else 1.0
        self.errors = np.append(self.errors, np.full(added, first))[-kept:]

    def draw(self, count: int, importance: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """[count] episodes, and weights that at `importance` 1 undo how often each is drawn."""
        odds = self.errors**self._power
        totals = odds.cumsum()
        drawn = totals[:-1].searchsorted(rng.random(count) * totals[-1], side="right")
        weights = (odds[drawn] / odds.mean()) ** -importance
        return drawn, weights

    def update(self, drawn: Array, starts: Array, errors: Array) -> None:
        """`errors` has a row per step, and each episode's rows begin at its one of `starts`."""
        mean = np.add.reduceat(errors, starts) / np.diff(starts, append=len(errors))
        largest = np.maximum.reduceat(errors, starts)
        weight = self._max_error_weight
        self.errors[drawn] = weight * largest + (1 - weight) * mean + self._min_priority

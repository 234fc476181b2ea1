"""The running statistics that bring `mppo`'s inputs and returns to about unit size."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rl.data.transitions import Transitions
from rl.models.features import Scaler
from rl.types import Array


@dataclass
class Statistics:
    """The critic predicts a return less its `baseline`, in units of its `scale`.

    The time of the episode explains most of a long return, and a table learns that best.
    """

    centre: Array  # [inputs]
    spread: Array  # [inputs]
    usual: Array  # [costs]: the multipliers at position 0
    baseline: Array  # [steps, the critic's outputs]
    scale: Array  # [the critic's outputs]

    @classmethod
    def load(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `arrays`. It ignores any others."""
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def arrays(self) -> dict[str, Array]:
        """Each field, by its name."""
        return dict(vars(self))

    def normalised(self, returns: Array, time: Array) -> Array:
        """[n, outputs] returns at [n] times, in the critic's units."""
        return (returns - self.baseline[time]) / self.scale

    def denormalised(self, outputs: Array, time: Array) -> Array:
        """The critic's [n, outputs] at [n] times, in the task's units."""
        return outputs * self.scale + self.baseline[time]

    def update_inputs(self, scaler: Scaler, rate: float) -> None:
        """Move the inputs' statistics this share of the way to those of `scaler`."""
        self.centre = self.centre + rate * (scaler.centre - self.centre)
        self.spread = self.spread + rate * (scaler.spread - self.spread)

    def update_returns(self, returns: Array, time: Array, episodes: int, rate: float) -> None:
        """Move the baseline and the scale towards [n, outputs] returns at [n] times."""
        counts = np.bincount(time, minlength=len(self.baseline))[:, None]
        error_sums = np.zeros_like(self.baseline)
        np.add.at(error_sums, time, returns - self.baseline[time])
        # A time that few episodes reached moves less.
        self.baseline = self.baseline + rate * error_sums / np.maximum(counts, episodes / 2)
        residuals = returns - self.baseline[time]
        spread = np.sqrt(np.square(residuals).mean(axis=0))
        self.scale = np.where(spread > 0, self.scale + rate * (spread - self.scale), self.scale)


def mean_of_siblings(values: Array, batch: Transitions, siblings: int) -> Array:
    """[n]: the mean of the other episodes' values at each step, within each run of so many.

    Where those share their luck, it is a baseline that takes that luck out of an advantage
    (Mao et al., 2019). It is 0 where no sibling reached the step.
    """
    place = batch.episode // siblings * batch.longest + batch.step
    others = np.bincount(place)[place] - 1
    return np.asarray((np.bincount(place, values)[place] - values) / np.maximum(others, 1))

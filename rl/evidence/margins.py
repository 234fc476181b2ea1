"""Approximate intervals and bounds for estimates that are weighted sums of logged outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.evidence.base import TAIL, Measured
from rl.evidence.unseen import size_of_a_surprise
from rl.types import Array

# A policy is not certified past any of these. They were set by hand on the promise benchmark.
LEAST_EPISODES = 10  # that act as it would
MOST_UNCOVERED = 0.05


class Ranges(NamedTuple):
    """How far apart a signal's values can lie."""

    step: float
    episode: float


@dataclass(frozen=True)
class Estimate:
    """One signal's expected total under several policies. Each field has an entry for each."""

    mean: Array
    error: Array  # its standard error
    weight: Array  # what the logged steps that matter most each count for
    uncovered: Array  # the probability of a time and an action that the logs never show

    @property
    def trusted(self) -> Array:
        return (self.uncovered <= MOST_UNCOVERED) & (self.weight <= 1 / LEAST_EPISODES)

    def margin(self, ranges: Ranges, alpha: float) -> Array:
        """One side of an interval."""
        incident = self.weight * ranges.step
        return margin_of(self.error, incident, alpha) + ranges.episode * self.uncovered


def margin_of(error: Array, incident: Array, alpha: float) -> Array:
    """One side of an interval, from a standard error and what one incident would change.

    As in the interval of Fay and Feuer (1997), it allows for one more incident than was seen, and
    for the skew that few incidents bring.
    """
    z = special.ndtri(1 - alpha)
    return np.asarray(incident + z * np.hypot(error, incident) + incident * (z**2 - 1) / 3)


def measured_from(
    signals: Sequence[Estimate], ranges: Sequence[Ranges], alpha: float, episodes: int, method: str
) -> Measured:
    """The reward's and each cost's estimates as one. No bound lies inside its 95% interval."""

    def margins(share: float) -> Array:
        return np.column_stack(
            [e.margin(own, share) for e, own in zip(signals, ranges, strict=True)]
        )

    mean = np.column_stack([signal.mean for signal in signals])
    bound = (mean + margins(min(TAIL, alpha / mean[:, 1:].size)))[:, 1:]
    trusted = np.all([cost.trusted for cost in signals[1:]], axis=0)
    return Measured(mean, margins(TAIL), bound, trusted, episodes, method)


def ranges_of(logs: Sequence[Transitions], discounts: tuple[float, float]) -> list[Ranges]:
    """The ranges of the reward and of each cost, going by the logs."""
    found = []
    for i, known in enumerate((0.0, *np.nan_to_num(logs[0].task.maxima))):
        signals = [batch.signals[:, i] for batch in logs]
        totals = [b.totals(x, discounts[i > 0]) for b, x in zip(logs, signals, strict=True)]
        step, episode = (float(np.ptp(np.concatenate(each))) for each in (signals, totals))
        if i == 0 and not step:  # a reward that never varied is still not known
            step = size_of_a_surprise(float(signals[0][0]))
        found.append(Ranges(step or known, max(step, episode, known)))
    return found

"""Which estimates the logs can vouch for. The others get no figure."""

from dataclasses import dataclass

import numpy as np

from rl.evidence.margins import LEAST_EPISODES
from rl.evidence.sequential.estimator import Estimates
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
# The model and the weights disagree where a correction passes so many of its standard errors, and
# so many standard deviations of a logged episode's total.
DISAGREEMENT = (3.0, 0.5)
MOST_UNKNOWN = 0.2  # of a policy's steps. Below that, they widen its interval.
MOST_BEYOND = 0.03  # likewise, outside the logged range of some column
LEAST_EFFECTIVE_EPISODES = 4


@dataclass(frozen=True)
class Vouching:
    spread: Array  # [1 + costs]: the standard deviation of a logged episode's totals
    held_out_episodes: int

    def is_plausible(self, found: Estimates) -> Array:
        """[policies]: whether the logs cover each one, and do not refute its model."""
        errors, deviations = DISAGREEMENT
        least = np.maximum(errors * found.correction_error, deviations * self.spread)
        disagrees = ((np.abs(found.correction) > least) & (self.spread > 0)).any(axis=1)
        is_covered = (found.uncovered <= MOST_UNKNOWN) & (found.beyond <= MOST_BEYOND)
        return np.asarray(is_covered & ~disagrees)

    def is_vouched_for(self, found: Estimates) -> Array:
        """[policies]: whether it also rests on enough episodes."""
        has_weight = found.effective_episodes >= LEAST_EFFECTIVE_EPISODES
        return self.is_plausible(found) & has_weight & (self.held_out_episodes >= LEAST_EPISODES)

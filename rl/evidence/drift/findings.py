"""What a test of drift finds, and the comparison that most of them make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.types import Array

LEAST_EPISODES = 10
SIGNAL_TOLERANCE = 0.1  # in deviations; a smaller change of the reward or a cost is no drift


class Finding(NamedTuple):
    what: str
    found: float
    usual: float
    p_value: float  # of so large a difference with no drift, allowing for the other findings


def check_enough(episodes: int, reference: Transitions) -> None:
    held_out = reference.episodes, "The policy's held-out data holds"
    for count, name in (episodes, "These logs hold"), held_out:
        if count < LEAST_EPISODES:
            raise InputError(
                f"{name} {count} episodes, and a verdict needs at least {LEAST_EPISODES}."
            )


def jointly(tests: dict[str, tuple[float, float, float]]) -> list[Finding]:
    return [
        Finding(what, found, usual, min(1, len(tests) * p_value))
        for what, (found, usual, p_value) in tests.items()
    ]


def compared(
    scores: list[Array], episodes: Sequence[Array], tolerance: float
) -> tuple[float, float, float]:
    """The new and the usual mean, and the p-value of a gap so far past the tolerance."""
    means, variance, counts = [], 0.0, []
    for score, episode in zip(scores, episodes, strict=True):
        scored = ~np.isnan(score)
        counts.append(len(np.unique(episode[scored])))
        if counts[-1] < 2:
            return np.nan, np.nan, 1.0
        means.append(float(score[scored].mean()))
        # The steps of an episode are alike, so episodes are what is counted.
        sums = np.bincount(episode[scored], score[scored] - means[-1])
        variance += (sums**2).sum() / scored.sum() ** 2 * counts[-1] / (counts[-1] - 1)
    excess = (abs(means[0] - means[1]) - tolerance) / max(variance**0.5, 1e-12)
    return means[0], means[1], min(1, 2 * float(special.stdtr(min(counts) - 1, -excess)))

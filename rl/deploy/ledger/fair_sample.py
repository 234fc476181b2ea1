"""Which episodes a refit may learn from, when some outcomes are not on record.

Whether an outcome has come may depend on what it is: a sale is heard of late, or a zero never. So
episodes are chosen by when they started, which no outcome affects.
"""

from collections.abc import Sequence

import numpy as np

from rl.deploy.ledger.episodes import Episode
from rl.types import Array

NEGLIGIBLE = 0.1  # of n episodes, this times the root of n move a mean by a fifth of its error
MOST_LOST_AT_RANDOM = 0.2  # as a share
LEAST_TO_TEST = 30  # episodes
SUSPICIOUS = 2.3  # standard errors


def settled_count(
    episodes: Sequence[Episode], is_known: Array, started: int, now: float
) -> tuple[int, bool]:
    """How many of the first episodes are old enough to judge, and whether many have no outcome.

    `started` counts all of the ledger's episodes.
    """
    missing = np.cumsum(~is_known)
    is_fair = missing <= NEGLIGIBLE * np.sqrt(np.arange(1, len(missing) + 1))
    fair = int(np.flatnonzero(is_fair).max(initial=-1)) + 1
    # An episode is overdue once it is older than any was when its outcome came.
    starts = np.array([(episode.started, episode.number) for episode in episodes])
    ends = np.array(
        [episode.recorded or start for episode, start in zip(episodes, starts, strict=True)]
    )
    longest = (ends - starts).max(axis=0)
    is_overdue = (np.array([now, started]) - starts >= longest).all(axis=1)
    overdue = int(np.flatnonzero(is_overdue).max(initial=-1)) + 1
    return (fair, False) if 2 * fair >= overdue else (overdue, True)


def seems_random(is_known: Array, inputs: Array, outcomes: Array) -> bool:
    """Whether the episodes with no outcome look like the others, in what they should have had.

    `inputs` is [episodes, terms], and `outcomes` is [known episodes, signals].
    """
    if len(is_known) < LEAST_TO_TEST:
        return True
    if (~is_known).mean() > MOST_LOST_AT_RANDOM or not np.ptp(outcomes, axis=0).any():
        return False
    known = inputs[is_known]
    weights = np.linalg.solve(known.T @ known + np.eye(known.shape[1]), known.T @ outcomes)
    predicted = inputs @ weights
    gaps = predicted[is_known].mean(axis=0) - predicted[~is_known].mean(axis=0)
    errors = predicted.std(axis=0) * (1 / is_known.sum() + 1 / (~is_known).sum()) ** 0.5
    return bool((np.abs(gaps) <= SUSPICIOUS * errors).all())

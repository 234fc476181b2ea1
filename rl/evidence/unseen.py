"""What an interval allows for the kind of episode that its sample happened to miss.

A sample of n episodes often holds none of a kind that comes once in n / 3, and then its spread says
nothing of that kind. So each side of an interval also allows for that share of
episodes from the tail, going by all that calibration and training met.
"""

import numpy as np

from rl.data.extremes import Extremes
from rl.ops.bellman import REWARD
from rl.types import Array

# Only the side towards the missed episodes can then fail, so that side may take the whole 5%.
CHANCE_OF_MISSING = 0.05
# A tail that was measured may truly be so many times as heavy, and one that is borrowed from other
# policies so many. Both were set by hand on the benchmark `verdicts`.
MEASURED_TAIL, BORROWED_TAIL = 1.5, 2.0
DOUBT_OF_FEW = 20  # with so many episodes in all, a borrowed tail counts twice as much again


def unseen_share(episodes: int) -> float:
    """The largest share that a kind of episode can well have, if none of these was of it."""
    return float(1 - CHANCE_OF_MISSING ** (1 / episodes))


def plausible_extremes(
    totals: Array, earlier: Extremes | None, anywhere: Extremes, is_all: bool = False
) -> Extremes:
    """How far out, on average, the episodes may lie that a policy's sample of `totals` missed.

    They may be like its own tails, those of its `earlier` episodes included. What any policy met
    counts too, but the less the more episodes this one has played without meeting it. It counts for
    more if the sample `is_all` that calibration and evaluation have played of the policy.
    """
    episodes = len(totals)
    seen = Extremes.joined([Extremes.of(totals), earlier])
    near = np.array([seen.least, seen.greatest])
    far = np.array([anywhere.least, anywhere.greatest])
    # A cost that varies has shown its range. A bolder policy's would drown every comparison.
    varies = near[0] < near[1]
    ends = np.where(varies, near, near + (far - near) * episodes / seen.episodes)
    mean = totals[:, REWARD].mean()
    borrowed_tail = BORROWED_TAIL * (1 + is_all * DOUBT_OF_FEW / seen.episodes)
    moves = _moves_of_reward(mean, episodes, seen, anywhere, borrowed_tail)
    ends[:, REWARD] = mean + moves * [-1, 1] / unseen_share(episodes)
    return Extremes.spanning(ends, episodes)


def _moves_of_reward(
    mean: float, episodes: int, seen: Extremes, anywhere: Extremes, borrowed_tail: float
) -> Array:
    """How far the missed episodes may move the mean reward down, and up."""
    reach = np.abs(np.array([anywhere.least[REWARD], anywhere.greatest[REWARD]]) - mean)
    never_met = unseen_share(seen.episodes)
    if anywhere.least[REWARD] == anywhere.greatest[REWARD]:
        return np.full(2, never_met * size_of_a_surprise(mean))
    measured = MEASURED_TAIL * seen.tails_at(unseen_share(episodes))
    of_others = borrowed_tail * anywhere.tails_at(never_met)
    borrowed = np.minimum(of_others + unseen_share(anywhere.episodes) * reach, never_met * reach)
    has_earlier = seen.episodes > episodes  # without them, the two allow for the same episodes
    moves = measured + borrowed if has_earlier else np.maximum(measured, borrowed)
    return np.minimum(moves, MEASURED_TAIL * unseen_share(episodes) * reach)


def size_of_a_surprise(total: float) -> float:
    """By how much an unseen total is taken to differ, where all that were seen are this one."""
    return abs(total) or 1.0


def fall_and_rise(means: Array, extremes: Extremes) -> tuple[Array, Array]:
    """How far the missed episodes may move each of these means down, and up."""
    share = unseen_share(extremes.episodes)
    fall = share * np.maximum(means - extremes.least, 0)
    rise = share * np.maximum(extremes.greatest - means, 0)
    return fall, rise

"""A test of whether real costs exceed the certificate's bounds, however often it is read.

A gambler bets on each episode, in the order of starting, that its cost is above its bound. While
the certificate holds, no such bet gains on average, so the capital ever reaches 1 / level with
probability at most `level` (Ville's inequality). Some of the first capital joins at each look, so
that a late change is found as fast as an early one. This is the Shiryaev-Roberts procedure.

A cost that is not on record counts as 0. That can only lower the capital, so the level holds
under any pattern of delay, and an alarm stays on as more costs come.
"""

from collections.abc import Mapping
from math import isqrt, log, log1p

import numpy as np

from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.postings import Posting
from rl.types import Array

LEVEL = 0.045
# The shares of the capital that a cost of 0 loses. Small ones suit rare costs and small changes.
STAKES = (0.8, 0.3, 0.1, 0.03, 0.008, 0.002)
WITHIN_THE_PERIOD = 0.9  # the share of the first capital that joins evenly; the rest is for later
MIDDLE_LOOK = 150  # half of it has joined by then, where the number of episodes is not known
GAINS_IN_ONE = 10**9  # gains are whole numbers, so that their sums are exact


def look_of(number: int) -> int:
    """The first look that includes an episode. Looks grow sparser, so that they stay few."""
    return isqrt(16 * (number - 1))


def episodes_before(look: Array) -> Array:
    return -(-(look**2) // 16)


def bets_on(episode: Episode, posting: Posting) -> list[int]:
    """How many bets it adds, and then its log gain over a cost of 0, by cost and by stake."""
    is_bet = episode.plan.is_tested and not posting.is_waiting
    bets = [int(is_bet)]
    for cost, bound in zip(posting.tested, episode.plan.budget, strict=True):
        if is_bet and cost > 0 and bound > 0:
            gains = (log1p(min(stake / (1 - stake) * cost / bound, 1e100)) for stake in STAKES)
            bets += [round(GAINS_IN_ONE * gain) for gain in gains]
        else:
            bets += [0] * len(STAKES)
    return bets


def sounded_after(
    bets: Mapping[int, list[int]], last_acted: int, planned: int | None
) -> int | None:
    """The episodes up to the first look at which the alarm is on, from the sums of each look."""
    if not bets:
        return None
    looks = np.arange(min(bets), max(bets) + 1)
    sums = np.zeros((len(looks), len(bets[looks[0]])))
    sums[np.array(list(bets)) - looks[0]] = list(bets.values())
    starts = episodes_before(looks)
    ends = episodes_before(looks + 1)
    # Episodes that have yet to act lose their bets in advance.
    counts = np.minimum(ends - starts, sums[:, 0] + (ends - np.maximum(starts, last_acted)).clip(0))
    gains = sums[:, 1:].reshape(len(looks), -1, len(STAKES)) / GAINS_IN_ONE
    changes = gains + counts[:, None, None] * np.log1p(-np.array(STAKES))
    growth = changes.cumsum(axis=0)
    joining = (_joined_by(ends, planned) - _joined_by(starts, planned)).clip(1e-300)
    stakes_bought = np.log(joining / len(STAKES))[:, None, None] - (growth - changes)
    log_capital = np.logaddexp.reduce(growth + np.logaddexp.accumulate(stakes_bought), axis=2)
    has_won = (log_capital >= log(log_capital.shape[1] / LEVEL)).any(axis=1)
    return int(ends[has_won.argmax()]) if has_won.any() else None


def _joined_by(episodes: Array, planned: int | None) -> Array:
    """The share of the first capital that has joined after so many episodes."""
    if planned is None:
        return 1 - MIDDLE_LOOK / (MIDDLE_LOOK + 4 * episodes**0.5)
    later = 1 - (1 - WITHIN_THE_PERIOD) * planned / episodes.clip(1)
    return np.where(episodes <= planned, WITHIN_THE_PERIOD * episodes / planned, later)

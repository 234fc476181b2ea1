"""How many episodes each corner's bound is worth, going by the pilot episodes.

The constants were set by hand on the built-in tasks and on Gymnasium's grids. They affect how
tight the bounds are, and not whether an exact one holds.
"""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy import special

from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.ops.mixture import upper_hull
from rl.types import Array

# More episodes are bought until twice as many would add less than this share of the reward.
LITTLE = 0.002
# Certifying a further 1% of the range of costs is worth as much as this many percent of reward.
REACH = 2.0
LEAST_EPISODES = 2


@dataclass(frozen=True)
class Allowance:
    """What one calibration may spend."""

    episodes: int
    steps: float = inf  # a limit that it plans to keep
    max_steps: float = inf  # one that it must keep
    spend_all: bool = True  # or else it stops where more would buy little

    def share(self, episodes: Array | float, steps: Array | float) -> Array:
        """The share of it that so much play takes."""
        # The rest of a hard limit is kept for episodes that run longer than was expected.
        return np.maximum(episodes / self.episodes, steps / min(self.steps, 0.85 * self.max_steps))


@dataclass(frozen=True)
class Margins:
    """A rough model of how far each corner's bound will lie above its mean cost."""

    spread: Array  # [corners, costs], of an episode's cost
    headroom: Array  # from the mean cost to the greatest
    risk: float
    by_betting: Array  # [costs]

    def at(self, episodes: Array) -> Array:
        surprise, episodes = -np.log(self.risk), episodes[..., None]
        errors = np.where(self.by_betting, (2 * surprise) ** 0.5, -special.ndtri(self.risk))
        return np.hypot(errors * self.spread / episodes**0.5, surprise * self.headroom / episodes)


def final_sizes(
    means: Array, margins: Margins, scales: Array, prices: Array, left: float, least: int | None
) -> Array:
    """The episodes for each corner. `means` are their reward and costs, by rising cost.

    `scales` are a reward and costs that count as large. An episode of each takes `prices` of the
    allowance, of which `left` remains. With `least`, it may stop early, at so many for each.
    """
    typical = np.maximum(left / prices.sum(), LEAST_EPISODES)
    harm = _harm(means, margins.at(typical).mean(), scales)
    need = ((harm * margins.at(typical)).sum(axis=1) / prices) ** (2 / 3) * prices
    shares = 0.3 / len(need) + 0.7 * (need / need.sum() if need.any() else 1 / len(need))
    most = np.maximum(left * shares / prices, LEAST_EPISODES)
    if least is None:
        return most.astype(int)
    for k, scale in enumerate(scales[COSTS]):
        harm[means[:, COST + k].argmin(), k] += REACH / (scale or inf)
    sizes = np.clip(most * np.geomspace(1e-3, 1, 31)[:, None], np.minimum(least, most), most)
    enough = ((margins.at(sizes) - margins.at(2 * sizes)) * harm).sum(axis=(1, 2)) < LITTLE
    return (sizes[enough.argmax()] if enough.any() else most).astype(int)


def _harm(means: Array, usual_margin: float, scales: Array) -> Array:
    """[corners, costs]: the share of the dial's reward that a unit of each margin loses."""
    if means.shape[1] > 2:
        weights, prices, _ = Survey.of(means).solution
        return weights.T @ prices / len(prices) / (scales[REWARD] or inf)
    # A margin moves its corner to the right, which loses the rise on either side of it.
    rise = np.abs(np.diff(means[:, REWARD], prepend=means[0, REWARD], append=means[-1, REWARD]))
    width = np.ptp(means[:, COST]) + usual_margin
    return ((rise[:-1] + rise[1:]) / 2 / (width * scales[REWARD] or inf))[:, None]


def worth_bounding(
    means: Array, margins: Margins, scales: Array, prices: Array, left: float, needed: Array
) -> Array:
    """For one cost, the corners to keep, which include the `needed` ones and both ends.

    Each takes episodes from the others, and so widens their margins. It goes if that loses more
    reward than it adds, even with all of the allowance that is `left`.
    """

    def bounds(kept: Array) -> Array:
        own = replace(margins, spread=margins.spread[kept], headroom=margins.headroom[kept])
        own = replace(own, risk=margins.risk * len(means) / len(kept))
        sizes = final_sizes(means[kept], own, scales, prices[kept], left, None)
        return np.asarray(means[kept, COST] + own.at(sizes)[:, 0])

    def mean_reward(kept: Array) -> float:
        cost, reward = bounds(kept), means[kept, REWARD]
        hull = upper_hull(cost, reward)
        return float(np.interp(budgets, cost[hull], reward[hull]).mean())

    kept = np.arange(len(means))
    budgets = np.linspace(means[0, COST], bounds(kept).max(), 201)
    while True:
        choices = [kept, *(kept[kept != k] for k in kept[1:-1] if not needed[k])]
        if (best := max(choices, key=mean_reward)) is kept:
            return kept
        kept = best

"""How many episodes each corner's bound is worth, going by the pilot episodes.

The constants were set by hand on the built-in tasks and on Gymnasium's grids. They affect how
tight the bounds are, and not whether an exact one holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy import special

from rl.data.costs import Costs
from rl.evidence.simulator.samples import LEAST_EPISODES
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

# More episodes are bought until twice as many would add less than this share of the reward.
NEGLIGIBLE_GAIN = 0.002
# Beyond a frugal allowance, they are bought until twice as many would add less than this share.
LARGE_GAIN = 0.01
# Certifying a further 1% of the range of costs is worth as much as this many percent of reward.
WORTH_OF_REACH = 2.0
# This share of the last round is split evenly, in case the pilot has misjudged a corner.
EVEN_SHARE = 0.3
# The share of a hard limit on steps that is planned for. Episodes may run longer than expected.
PLANNED_SHARE = 0.85
# Fewer episodes are too few for a race. With named budgets, a plan without one does as well for
# longer, and longer still where training has measured the settings.
FEW_EPISODES = 100
FEW_FOR_BUDGETS = 300
FEW_WITH_ESTIMATES = 600


@dataclass(frozen=True)
class Allowance:
    """What one calibration may spend."""

    episodes: int
    steps: float = inf  # a limit that it plans to keep
    max_steps: float = inf  # one that it must keep
    spend_all: bool = True  # or else it stops where more would buy little
    most_steps: float | None = None  # it goes on to so many, where margins would lose much reward

    @property
    def is_frugal(self) -> bool:
        """Whether `steps` is less than the task would get with no budgets named."""
        return self.most_steps is not None

    def is_few(self, length: float, horizon: float, has_estimates: bool = False) -> bool:
        """Whether it holds too few episodes for a race. They may run to the horizon.

        `has_estimates` if training has measured every setting.
        """
        few = FEW_EPISODES
        if self.is_frugal:
            few = FEW_WITH_ESTIMATES if has_estimates else FEW_FOR_BUDGETS
        episodes = min(self.episodes, min(self.steps, self.max_steps) / length)
        return episodes < few or self.max_steps / horizon < FEW_EPISODES

    def extra_share(self, length: float) -> float:
        """What `most_steps` adds for episodes of this length, as a share of the allowance."""
        larger = replace(self, steps=self.most_steps or self.steps)
        return float(self.share(1, length) / larger.share(1, length)) - 1

    def share(self, episodes: Array | float, steps: Array | float) -> Array:
        """The share of the allowance that so many episodes and steps take."""
        planned_steps = min(self.steps, PLANNED_SHARE * self.max_steps)
        return np.maximum(episodes / self.episodes, steps / planned_steps)


@dataclass(frozen=True)
class Margins:
    """A rough model of how far each corner's bound will lie above its mean cost."""

    deviation: Array  # [corners, costs]: the standard deviation of an episode's cost
    headroom: Array  # [corners, costs]: from the mean cost to the greatest
    alpha: float  # the probability that one bound fails
    by_betting: Array  # [costs]

    def at(self, episodes: Array) -> Array:
        """[..., corners, costs]: the margins after [..., corners] episodes."""
        episodes = episodes[..., None]
        log_odds = -np.log(self.alpha)
        quantile = np.where(self.by_betting, (2 * log_odds) ** 0.5, -special.ndtri(self.alpha))
        from_variance = quantile * self.deviation / episodes**0.5
        from_range = log_odds * self.headroom / episodes
        return np.hypot(from_variance, from_range)


def final_sizes(
    means: Array,
    budgets: Sequence[Costs],
    margins: Margins,
    scales: Array,
    episode_shares: Array,
    share_left: float,
    least_episodes: int | None,
    extra_share: float = 0.0,
) -> Array:
    """[corners]: the episodes of the last round, shared so that margins lose the least reward.

    `means` is [corners, 1 + costs], and `budgets` are those that the user named. `scales` are a
    reward and costs that count as large. One episode of each corner takes `episode_shares` of the
    allowance, of which `share_left` remains. With `least_episodes`, the round may be smaller than
    the allowance, with at least so many for each corner. It may then also take up to `extra_share`
    more, for a large gain.
    """
    even_size = np.maximum(share_left / episode_shares.sum(), LEAST_EPISODES)
    sensitivity, starts = _sensitivity(means, budgets, margins, even_size)
    sensitivity = sensitivity / (scales[REWARD] or inf)

    # Margins fall as the root of the episodes, so their sum is least with this power.
    loss = (sensitivity * margins.at(even_size)).sum(axis=1)
    need = (loss / episode_shares) ** (2 / 3) * episode_shares
    by_need = need / need.sum() if need.any() else 1 / len(need)
    shares = EVEN_SHARE / len(need) + (1 - EVEN_SHARE) * by_need
    largest = np.maximum(share_left * shares / episode_shares, LEAST_EPISODES)
    if least_episodes is None:
        return largest.astype(int)

    for c, scale in enumerate(scales[COSTS]):
        sensitivity[starts[c], c] += WORTH_OF_REACH / (scale or inf)
    fractions = np.geomspace(1e-3, 1, 31)[:, None]
    sizes = np.clip(largest * fractions, np.minimum(least_episodes, largest), largest)
    worth_buying = np.full(len(sizes), NEGLIGIBLE_GAIN)
    if extra_share and share_left > 0:
        multiples = np.geomspace(1, 1 + extra_share / share_left, 8)[:, None]
        sizes = np.vstack([sizes, largest * multiples])
        worth_buying = np.append(worth_buying, np.full(len(multiples), LARGE_GAIN))
    narrowed_by_doubling = margins.at(sizes) - margins.at(2 * sizes)
    is_enough = (narrowed_by_doubling * sensitivity).sum(axis=(1, 2)) < worth_buying
    return sizes[is_enough.argmax() if is_enough.any() else -1].astype(int)


def _sensitivity(
    means: Array, budgets: Sequence[Costs], margins: Margins, even_size: Array
) -> tuple[Array, Array]:
    """[corners, costs]: the mean reward that a unit of each margin loses, and the dial's starts.

    A margin loses reward in two ways. Budgets that mix its corner slide down the frontier, at
    their shadow price. And with one cost, budgets below the least bound drop all the way to the
    safest setting. The starts are [costs]: the corner that will have the least bound.
    """
    has_one_cost = means.shape[1] == 2
    all_episodes = len(means) * even_size
    contenders = np.arange(len(means))
    if has_one_cost:
        contenders = contenders[~_superseded(means, margins, all_episodes)]
    survey = Survey.of(means[contenders], named=np.array(budgets))
    weights, shadow_prices, _ = survey.solution

    # Where the corners lie closer than their margins are wide, the margins set the dial's width.
    width = np.ptp(means[:, COSTS], axis=0)
    usual_margin = margins.at(even_size).mean(axis=0)
    narrowing = width / np.where(width > 0, width + usual_margin, 1)
    sensitivity = np.zeros_like(means[:, COSTS])
    sensitivity[contenders] = weights.T @ shadow_prices / len(shadow_prices) * narrowing
    if not has_one_cost:
        return sensitivity, means[:, COSTS].argmin(axis=0)

    cost = means[:, COST]
    played = contenders[weights.any(axis=0)]
    start = played[cost[played].argmin()]
    drop = means[start, REWARD] - means[cost <= cost[start], REWARD].min()
    # Its episodes decide whether the budgets between these two bounds drop.
    low = cost[start] + margins.at(all_episodes)[start, 0]
    high = cost[start] + margins.at(even_size / 2)[start, 0]
    if high > low:
        is_at_stake = (low < survey.budgets) & (survey.budgets <= high)
        sensitivity[start] += drop * is_at_stake.mean() / (high - low)
    return sensitivity, np.array([start])


def _superseded(means: Array, margins: Margins, all_episodes: Array) -> Array:
    """[corners]: for one cost, the safest ones that no certified budget should play.

    A richer corner with all the episodes would have a lower bound than the safest would with half.
    """
    cost = means[:, COST]
    reward = means[:, REWARD]
    bound_with_half = cost + margins.at(all_episodes / 2)[:, 0]
    bound_with_all = cost + margins.at(all_episodes)[:, 0]
    could_start = bound_with_all <= bound_with_half[cost.argmin()]
    return could_start & (reward < reward[could_start].max())

"""How many episodes each corner's bound is worth, going by the pilot episodes.

The constants were set by hand on the built-in tasks and on Gymnasium's grids. They affect how
tight the bounds are, and not whether an exact one holds.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import special

from rl.evidence.simulator.samples import LEAST_EPISODES
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

# More episodes are bought until twice as many would add less than this share of the reward.
LITTLE = 0.002
# Certifying a further 1% of the range of costs is worth as much as this many percent of reward.
REACH = 2.0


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
    alpha: float
    by_betting: Array  # [costs]

    def at(self, episodes: Array) -> Array:
        surprise, episodes = -np.log(self.alpha), episodes[..., None]
        errors = np.where(self.by_betting, (2 * surprise) ** 0.5, -special.ndtri(self.alpha))
        return np.hypot(errors * self.spread / episodes**0.5, surprise * self.headroom / episodes)


def final_sizes(
    survey: Survey,
    margins: Margins,
    scales: Array,
    each_takes: Array,
    left: float,
    least: int | None,
) -> Array:
    """The episodes for each corner. The `survey` is of their mean rewards and costs.

    `scales` are a reward and costs that count as large. `each_takes` is an episode's share of the
    allowance, of which `left` remains. With `least`, it may stop early, at so many for each.
    """
    typical = np.maximum(left / each_takes.sum(), LEAST_EPISODES)
    harm = _harm(survey, margins.at(typical).mean(axis=0), scales)
    need = ((harm * margins.at(typical)).sum(axis=1) / each_takes) ** (2 / 3) * each_takes
    shares = 0.3 / len(need) + 0.7 * (need / need.sum() if need.any() else 1 / len(need))
    most = np.maximum(left * shares / each_takes, LEAST_EPISODES)
    if least is None:
        return most.astype(int)
    for k, scale in enumerate(scales[COSTS]):
        harm[survey.points[:, COST + k].argmin(), k] += REACH / (scale or inf)
    sizes = np.clip(most * np.geomspace(1e-3, 1, 31)[:, None], np.minimum(least, most), most)
    enough = ((margins.at(sizes) - margins.at(2 * sizes)) * harm).sum(axis=(1, 2)) < LITTLE
    return (sizes[enough.argmax()] if enough.any() else most).astype(int)


def _harm(survey: Survey, usual_margin: Array, scales: Array) -> Array:
    """[corners, costs]: the share of the dial's reward that a unit of each margin loses."""
    (weights, slopes, _), width = survey.solution, np.ptp(survey.points[:, COSTS], axis=0)
    # Where the corners lie closer than their margins are wide, the margins set the dial's width.
    narrowing = width / np.where(width > 0, width + usual_margin, 1)
    return weights.T @ slopes / len(slopes) * narrowing / (scales[REWARD] or inf)

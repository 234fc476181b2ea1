"""Choosing the settings to bound where there are too few episodes for a race.

Training's own estimates choose, or else one small pilot round. Nearly all the episodes are left
for the bounds of a few settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs
from rl.evidence.calibration import corners as choosing
from rl.evidence.simulator.samples import LEAST_EPISODES, Samples
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

# Set by hand on the benchmark `promise`.
PILOT_SHARE = 0.3
MOST_CORNERS = 8
LEAST_ENTRANTS = 6  # of a pilot that plays each of them twice
START_WITHIN = 0.5  # the dial starts at the richest setting within this share of the least budget
# Each corner's part of the last round, beside 1 for the others. The start's margin decides
# whether any budget is certified, and a free setting needs no bound.
START_PART = 2.0
FREE_PART = 0.5
# Where its margin could take much of the largest budget, the start gets nearly all the episodes.
WIDE_MARGIN = 0.5  # of that budget
CLEAN_MARGIN = 3.5  # episodes with no cost leave a margin of so many worst costs over their number
NEEDY_START_PART = 6.0
# Where a model has measured the settings, those beyond the named budgets only end the dial.
NEAR_BUDGETS = 1.3  # times the largest
FAR_PART = 0.15
CORNERS_BESIDE_BUDGETS = 1
LONGER_THAN_PILOT = 2  # the last round's episodes are taken to be at most so many times as long


class Plan(NamedTuple):
    """What is decided before the last round."""

    corners: Array  # the settings to bound
    sizes: Array  # the episodes for each of them
    safest: list[int]  # a setting for each cost


@dataclass(frozen=True)
class Candidates:
    """What is known of a family's settings before calibration plays any."""

    never_costs: Array  # [settings]: which are known to cost nothing
    budgets: Sequence[Costs] = ()  # those that the user named, where the episodes should go
    incumbent: int | None = None  # its setting, which the dial should never fall below
    estimates: Array | None = None  # [settings, 1 + costs], from training; NaN where it has none
    is_modelled: bool = False  # a tested model gave those, on far more episodes than a pilot has
    is_needy: bool = False  # only a start that shows next to no cost can certify any budget

    @property
    def estimated(self) -> Array:
        """The settings that training has estimates of."""
        if self.estimates is None:
            return np.zeros(0, int)
        return np.flatnonzero(np.isfinite(self.estimates).all(axis=1))

    def entrants(self, room: float) -> Array:
        """About `room` settings at most: the best by their estimates, and others at even spaces."""
        settings = np.arange(len(self.never_costs))
        if room >= len(settings):
            return settings
        chosen = np.flatnonzero(self.never_costs)[-1:]
        if self.incumbent is not None:
            chosen = np.union1d(chosen, [self.incumbent])
        estimated = self.estimated
        others = np.setdiff1d(settings, estimated)
        if self.estimates is not None and len(estimated):
            count = max(room - len(others), room / 2)
            best, _ = self.best_of(estimated, self.estimates[estimated], int(count))
            chosen = np.union1d(chosen, best)
        others = np.setdiff1d(others, chosen)
        count = min(len(others), max(1, int(room) - len(chosen)))
        return np.union1d(
            chosen, others[np.linspace(0, len(others) - 1, count).round().astype(int)]
        )

    def best_of(self, settings: Array, means: Array, most: int) -> tuple[Array, list[int]]:
        """Up to `most` of the settings that have these means, and each cost's safest among them."""
        safest = [self._start(settings, means, c) for c in range(means.shape[1] - 1)]
        needed = [*safest, *np.flatnonzero(settings == self.incumbent)]
        if not self.budgets:
            needed.append(choosing.richest(means))
        places = np.array(list(dict.fromkeys(needed)))[: max(most, len(safest))]
        survey = Survey.of(means, named=np.array(self.budgets))
        best = survey.covering(max(most, len(places)), 0.0, places)
        # Where no trade-off shows, the richest setting may only have been lucky in its cost.
        is_as_safe = (means[:, COSTS] <= means[safest[0], COSTS]).all(axis=1)
        is_as_safe &= means[:, REWARD] < means[safest[0], REWARD]
        is_alone = np.count_nonzero(settings[best] != self.incumbent) <= 1
        if is_alone and len(best) < most and is_as_safe.any() and not self.never_costs.any():
            best = np.union1d(best, [np.where(is_as_safe, means[:, REWARD], -inf).argmax()])
        return settings[best], settings[safest].tolist()

    def is_far(self) -> Array:
        """[settings]: which a model puts well beyond the named budgets, if it puts any within."""
        if not self.is_modelled or self.estimates is None:
            return np.zeros(len(self.never_costs), bool)
        largest = np.max(self.budgets, axis=0)
        reach = largest + (NEAR_BUDGETS - 1) * np.abs(largest)
        is_far = (self.estimates[:, COSTS] > reach).any(axis=1)
        return np.asarray(is_far & ~is_far.all())

    def by_estimates(self, most: int) -> tuple[Array, list[int]]:
        """`best_of` all the settings. Of the far ones, only the richest and any incumbent stay."""
        assert self.estimates is not None
        is_far = self.is_far()
        near = np.flatnonzero(~is_far)
        corners, safest = self.best_of(near, self.estimates[near], most)
        ends = (choosing.richest(self.estimates), self.incumbent)
        far_ends = np.array([end for end in ends if end is not None and is_far[end]], int)
        return np.union1d(corners, far_ends), safest

    def _start(self, settings: Array, means: Array, c: int) -> int:
        """The place of the richest setting that is safe enough in cost `c` for any named budget."""
        is_safe = self.never_costs[settings]
        if not is_safe.any():
            cost = means[:, COST + c]
            least_budget = min((budget[c] for budget in self.budgets), default=inf)
            negligible = choosing.negligible_cost(means[:, [REWARD, COST + c]], abs(least_budget))
            is_safe = cost <= cost.min() + negligible
            if self.budgets:
                is_safe |= cost <= START_WITHIN * least_budget
        safe = np.flatnonzero(is_safe)
        by_reward = safe[np.argsort(-means[safe, REWARD], kind="stable")]
        # Of many that look safe, the richest is the likeliest to have been lucky.
        return int(by_reward[len(safe) // 3 if self.is_needy else 0])


def plan_for_few(samples: Samples, candidates: Candidates, episodes: float) -> Plan:
    """The last round, if `episodes` may be played in all within the samples' cap on steps."""
    horizon = samples.task.horizon or 1
    affordable = min(episodes, samples.max_steps / horizon)
    least_corners = samples.task.cost_count + 1 + (candidates.incumbent is not None)
    most = int(
        min(max(least_corners, min(affordable**0.5 / 2, MOST_CORNERS)), affordable / LEAST_EPISODES)
    )
    start_part = START_PART
    if candidates.is_modelled:
        start_part = 1.0  # it is known to be well within the least budget
        wanted = len(candidates.budgets) + CORNERS_BESIDE_BUDGETS * samples.task.cost_count
        most = min(most, max(least_corners, wanted))
    if _start_is_needy(samples, candidates, affordable * start_part / (start_part + most - 1)):
        candidates = replace(candidates, is_needy=True)
        start_part = NEEDY_START_PART
        most = min(most, samples.task.cost_count + 1)
    settings = np.arange(samples.settings)
    length = float(horizon)
    if candidates.estimates is not None and len(candidates.estimated) == len(settings):
        corners, safest = candidates.by_estimates(most)
    elif len(settings) <= max(most, 1):
        corners = settings
        safest = np.flatnonzero(candidates.never_costs)[:1].tolist() * samples.task.cost_count
    else:
        pilot = PILOT_SHARE * affordable
        entrants = candidates.entrants(max(pilot / 2, min(pilot, LEAST_ENTRANTS), 2))
        sizes = np.full(len(entrants), max(1, int(pilot / len(entrants))))
        played = samples.draw("pilot 0", entrants, sizes)
        means = np.array([rows.mean(axis=0) for rows in played])
        episodes -= samples.episodes
        longest = max(samples.totals[k][:, samples.signals].max() for k in entrants)
        length = min(length, LONGER_THAN_PILOT * longest)
        most = int(min(most, (samples.max_steps - samples.steps) / horizon / LEAST_EPISODES))
        corners, safest = candidates.best_of(entrants, means, most)

    # The last episode starts only if it could run to the horizon.
    steps_left = samples.max_steps - samples.steps - (horizon - length) * len(corners) * 2
    parts = np.where(np.isin(corners, safest), start_part, 1.0)
    parts[candidates.is_far()[corners]] = FAR_PART
    parts[candidates.never_costs[corners]] = FREE_PART
    sizes = shared_out(int(min(episodes, steps_left / length)), parts)
    return Plan(corners, sizes, safest or [int(corners[0])] * samples.task.cost_count)


def _start_is_needy(samples: Samples, candidates: Candidates, episodes: float) -> bool:
    """Whether so many episodes might certify no named budget, even if they showed no cost."""
    if not candidates.budgets or candidates.never_costs.any():
        return False
    worst = np.where(np.isnan(samples.task.maxima), samples.worst_seen, samples.task.maxima)
    largest_budget = np.max(candidates.budgets, axis=0)
    return bool((CLEAN_MARGIN * worst > WIDE_MARGIN * largest_budget * episodes).any())


def shared_out(episodes: int, parts: Array) -> Array:
    """Whole numbers in about these proportions, of which none is too small for a bound."""
    sizes = np.full(len(parts), LEAST_EPISODES)
    for _ in range(episodes - sizes.sum()):
        sizes[(sizes / parts).argmin()] += 1
    return sizes

"""Choosing settings in a simulator, by racing them in pilot rounds.

Each round doubles the episodes of those that could still lie on the frontier. The rounds also fix
the size of the last one, which alone gives the bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs
from rl.evidence.base import Measured
from rl.evidence.calibration import corners as choosing
from rl.evidence.calibration.corners import Chosen
from rl.evidence.calibration.sample_sizes import NEGLIGIBLE_GAIN, Allowance, Margins, final_sizes
from rl.evidence.simulator.samples import LEAST_EPISODES, Samples
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

# These were set by hand on the built-in tasks and on Gymnasium's grids.
FIRST_EPISODES, FIRST_SHARE, PILOT_SHARE = 32, 0.08, 0.25
SECOND_EPISODES, SECOND_SHARE = 500, 0.03  # for a second candidate for a fallback
LEAST_PILOT = 0.05  # as a share of the last round
# It never stops early with fewer for a corner. An approximate bound must have met the rare costs.
LEAST_FOR_A_BOUND = {"exact": 500, "approximate": 3000}


class _Standing(NamedTuple):
    """The results so far, with a row for each of some settings."""

    means: Array  # of the reward and each cost
    errors: Array
    predicted: Array  # each cost, as the learner predicts it
    episodes: Array


@dataclass
class Race:
    samples: Samples
    allowance: Allowance
    random: Array  # random play's mean reward, costs and steps
    alpha: float
    sure: Array  # which settings are known to cost nothing
    budgets: Sequence[Costs] = ()  # those that the user named, where the episodes should go
    own: int | None = None  # the user's rule as it is, which the dial should never fall below

    def __post_init__(self) -> None:
        self._costs = self.samples.task.cost_count
        episodes = 1 / self.allowance.share(1, self.random[-1])
        # A small allowance cannot bound many corners well.
        most = choosing.most_corners(self._costs)
        self._limit = int(
            np.clip(episodes**0.5 / 6, self._costs + 2 + (self.own is not None), most)
        )
        self._pilot_share = PILOT_SHARE / self._costs  # more costs have a larger allowance

    def run(self) -> Chosen:
        samples, (settings, sizes, safest) = self.samples, self._pilot()
        found = samples.measure(settings, sizes, self.alpha).with_free(self.sure[settings])
        pilot_rewards: list[float | None] = [None] * len(settings)
        for c in () if self.sure.any() else range(self._costs):
            safest[c], outcome = self._fallback(settings, found, safest[c], c)
            if outcome is not None:
                # The dial counts it at the least reward, so that no larger budget turns to it.
                found = self._with_unbounded(found, outcome)
                settings = np.append(settings, safest[c])
                pilot_rewards.append(float(found.mean[:, REWARD].min()))
        fallbacks = choosing.fallbacks_among(settings, found.mean[:, COSTS], safest)
        tried = self._standing(self._played).means
        spent = sum(map(len, samples.totals)), int(samples.steps)
        return Chosen(settings, found, self.sure[settings], pilot_rewards, fallbacks, tried, *spent)

    def _pilot(self) -> tuple[Array, Array, list[int]]:
        """The corners to certify, the episodes for each, and for each cost the safest setting."""
        settings, sure = np.arange(self.samples.settings), np.flatnonzero(self.sure)
        horizon = self.samples.task.horizon or self.random[-1]
        room = PILOT_SHARE * self.allowance.max_steps / (LEAST_EPISODES * horizon)
        if room < len(settings):
            settings = np.unique(np.linspace(0, settings[-1], int(room)).round().astype(int))
            settings = np.union1d(settings[1:], sure[-1:]) if len(sure) else settings
        first = FIRST_SHARE / float(self.allowance.share(1, horizon) * len(settings))
        size, racing = min(FIRST_EPISODES, first), settings
        safe = np.intersect1d(settings, sure) if len(sure) else settings
        for i in count():
            sizes = np.full(len(racing), max(size, LEAST_EPISODES))
            self.samples.draw(f"pilot {i}", racing, sizes, max(self._limit, choosing.MOST_CORNERS))
            means, errors, predicted, episodes = standing = self._standing(settings)
            safest = [self._safest_of(safe, c) for c in range(self._costs)]
            ends, survey = settings.searchsorted(safest), self._survey(means)
            if (best := choosing.richest(means)) not in ends:
                ends = np.append(ends, choosing.boldest(means, best, predicted.sum(axis=1)))
            if self._limit > 2 * len(ends):
                bolder = choosing.perhaps_richer(means, errors, best, predicted.sum(axis=1))
                ends = np.append(ends, bolder)
            candidates = choosing.hull_candidates(survey, errors)
            ends = np.append(ends, candidates[settings[candidates] == self.own])
            corners = survey.covering(self._limit, self._least_margins(settings, standing), ends)
            scales = self._scales(means[corners])
            sizes = self._sizes(settings[corners], scales)
            racing = settings[np.union1d(candidates, ends[: self._costs])]
            size = min(size * 2, (self._pilot_share - self._spent) / self._shares(racing).sum())
            tried, planned = episodes[corners].min(), sizes @ self._shares(settings[corners])
            if size < max(LEAST_EPISODES, tried / 8):
                break
            # The choice is clear enough, and the corners' spread is known well enough to plan by.
            clear = errors[corners, REWARD].max() <= 2 * NEGLIGIBLE_GAIN * scales[REWARD]
            settled = clear or len(racing) <= len(corners)
            if i and settled and self._spent >= LEAST_PILOT * planned:
                break
        return settings[corners], sizes, safest

    def _survey(self, means: Array) -> Survey:
        return Survey.of(means, named=np.array(self.budgets))

    def _least_budget(self, c: int) -> float:
        return min((each[c] for each in self.budgets if each[c] > 0), default=np.inf)

    def _safest_of(self, settings: Array, c: int) -> int:
        means, errors, predicted, episodes = self._standing(settings)
        unseen = 3 * self.samples.largest[c] / episodes  # the rule of three
        own = means[:, [REWARD, COST + c]], errors[:, [REWARD, COST + c]]
        return int(settings[choosing.safest(*own, unseen, predicted[:, c], self._least_budget(c))])

    def _fallback(
        self, corners: Array, found: Measured, favourite: int, c: int
    ) -> tuple[int, Array | None]:
        """The pilot's `favourite` for a cost, unless the last round shows that another is safer.

        If that one is no corner, its fresh episodes come with it.
        """
        reward, cost = (means := found.mean[:, [REWARD, COST + c]]).T
        negligible = choosing.negligible_cost(means, self._least_budget(c))
        tied = np.flatnonzero(cost <= cost.min() + negligible)
        best = max(tied, key=lambda i: (corners[i] == favourite, reward[i]))
        others, samples = np.setdiff1d(self._played, corners), self.samples
        room = samples.max_steps - samples.steps
        if len(others) and room >= LEAST_EPISODES * (samples.task.horizon or 0):
            rival = np.array([self._safest_of(others, c)])
            (theirs, ours), (_, error) = (
                each[:, COST + c] for each in self._standing(np.append(rival, corners[best]))[:2]
            )
            # Against a setting that has shown no cost at all, a few incidents are evidence enough.
            if theirs < ours - 3 * error * bool(theirs) - negligible:
                size = np.clip(SECOND_SHARE / self._shares(rival), LEAST_EPISODES, SECOND_EPISODES)
                (outcome,) = samples.draw(f"fallback {c}", rival, size)
                if outcome[:, COST + c].mean() < cost[best] - negligible:
                    return int(rival[0]), outcome
        return int(corners[best]), None

    def _with_unbounded(self, found: Measured, outcome: Array) -> Measured:
        """The measurements with one more setting, for which none of the confidence is left."""
        unbounded = np.maximum(self.samples.largest + found.tail, found.bound.max(axis=0))
        return replace(
            found,
            mean=np.vstack([found.mean, outcome.mean(axis=0)]),
            bound=np.vstack([found.bound, unbounded]),
            trusted=np.append(found.trusted, False),
            episodes=np.append(found.episodes, len(outcome)),
        )

    @property
    def _played(self) -> Array:
        return np.flatnonzero(list(map(len, self.samples.totals)))

    @property
    def _spent(self) -> float:
        return float(self.allowance.share(sum(map(len, self.samples.totals)), self.samples.steps))

    def _shares(self, settings: Array) -> Array:
        """The share of the allowance that one episode of each setting takes."""
        steps = [self.samples.totals[k][:, self.samples.signals].mean() for k in settings]
        return self.allowance.share(1, np.array(steps))

    def _standing(self, settings: Array) -> _Standing:
        own, signals = [self.samples.totals[k] for k in settings], self.samples.signals
        means, sizes = np.array([each.mean(axis=0) for each in own]), np.array(list(map(len, own)))
        errors = np.array([each[:, :signals].std(axis=0) for each in own]) / sizes[:, None] ** 0.5
        # A reward that is rare may not have shown yet.
        errors[:, REWARD] = np.maximum(errors[:, REWARD], np.ptp(means[:, REWARD]) / sizes / 2)
        return _Standing(means[:, :signals], errors, means[:, signals + 1 :], sizes)

    def _least_margins(self, settings: Array, standing: _Standing) -> Array:
        """About how far each bound would lie above its mean, if one setting had all episodes."""
        spread = (standing.errors[:, COSTS] * standing.episodes[:, None] ** 0.5).mean(axis=0)
        episodes = (1 - self._pilot_share) / self._shares(settings).mean()
        return spread * np.sqrt(-2 * np.log(self.alpha / self._limit) / episodes)

    def _scales(self, corners: Array) -> Array:
        """The range of the reward and the size of each cost, among these and a random policy."""
        both = np.vstack([corners, self.random[:-1]])
        seen, most = np.abs(both[:, COSTS]).max(axis=0), np.nan_to_num(self.samples.task.maxima)
        return np.append(np.ptp(both[:, REWARD]), np.where(seen > 0, seen, most))

    def _sizes(self, corners: Array, scales: Array) -> Array:
        samples, means = self.samples, self._standing(corners).means
        spread = np.array([samples.costs(each).std(axis=0) for each in corners[:, None]])
        (kind, methods), headroom = (
            samples.methods(corners),
            samples.largest_for(corners) - means[:, COSTS],
        )
        headroom[self.sure[corners]] = 0  # its bound is 0, however few episodes it has
        margins = Margins(
            spread, headroom, self.alpha / spread.size, np.array(methods) == "betting"
        )
        least = None if self.allowance.spend_all else LEAST_FOR_A_BOUND[kind]
        shares = self._shares(corners)
        return final_sizes(means, self.budgets, margins, scales, shares, 1 - self._spent, least)

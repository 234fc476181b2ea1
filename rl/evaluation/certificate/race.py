"""The pilot rounds of calibration, which race the settings.

Each round doubles the episodes of those that could still lie on the frontier.
"""

from collections.abc import Callable, Collection
from itertools import count
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.evaluation.certificate.corners import (
    MAX_CERTIFIED_SETTINGS,
    boldest,
    hull_candidates,
    most_corners,
    safest,
    significant_corners,
)
from rl.evaluation.certificate.sample_sizes import (
    LEAST_EPISODES,
    LITTLE,
    Allowance,
    Margins,
    final_sizes,
    worth_bounding,
)
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set
from rl.policy.dial import Certified
from rl.types import Array

# From (round, setting, episodes, most steps) to a row for each episode that was played: its reward,
# each cost, its steps, and each predicted cost, which may be NaN. The settings of one round should
# meet the same luck, which sharpens comparisons.
Play = Callable[[str, int, int, float], Array]

# These were set by hand on the built-in tasks and on Gymnasium's grids.
FIRST_EPISODES, FIRST_SHARE, PILOT_SHARE = 32, 0.08, 0.25
SECOND_EPISODES, SECOND_SHARE = 500, 0.03  # for a second candidate for the fallback
LEAST_PILOT = 0.05  # as a share of the last round
# It never stops early with fewer for a corner. An approximate bound must have met the rare costs.
LEAST_FOR_A_BOUND = {"exact": 500, "approximate": 3000}


class _Standing(NamedTuple):
    """A row for each of some settings."""

    means: Array  # of the reward and each cost
    errors: Array
    predicted: Array  # the first cost, as the learner predicts it
    episodes: Array


class Race:
    """Every setting's episodes so far. `chance` is random play's mean reward, costs and steps."""

    def __init__(
        self, play: Play, settings: int, task: Task, allowance: Allowance, chance: Array
    ) -> None:
        self._play, self._task, self._allowance, self._chance = play, task, allowance, chance
        self._signals = 1 + task.cost_count  # and so the column of the steps
        self.totals = [np.empty((0, 2 * self._signals)) for _ in range(settings)]
        self.steps, self._horizon = 0.0, task.horizon or chance[-1]
        self._limit = most_corners(task.cost_count, allowance, chance[-1])
        self._pilot_share = PILOT_SHARE / task.cost_count  # their allowance is larger

    def run(
        self, risk: float, worst_seen: Array, sure: Collection[int]
    ) -> tuple[Array, Array, int]:
        """The corners to certify, the episodes for each, and the one that looks safest.

        If any settings are `sure` to cost nothing, that is one of them.
        """
        settings = np.arange(len(self.totals))
        room = PILOT_SHARE * self._allowance.max_steps / (LEAST_EPISODES * self._horizon)
        if room < len(settings):
            settings = np.unique(np.linspace(0, settings[-1], int(room)).round().astype(int))
            settings = np.union1d(settings[1:], [max(sure)]) if sure else settings
        price = self._allowance.share(1, self._horizon) * len(settings)
        size, racing = min(FIRST_EPISODES, FIRST_SHARE / float(price)), settings
        for i in count():
            self.play(f"pilot {i}", racing, np.full(len(racing), max(size, LEAST_EPISODES)))
            means, errors, predicted, episodes = self._standing(settings)
            safe = np.intersect1d(settings, list(sure)) if sure else settings
            fallback = int(settings.searchsorted(self.safest_of(safe)))
            if self._task.cost_count > 1:
                corners = coverage_set(means, self._limit, self._least_margins(settings, risk))
            elif (corners := significant_corners(means, fallback, self._limit))[-1] != fallback:
                corners[-1] = boldest(means, corners[-1], predicted)
            scales = self._scales(means[corners])
            sizes = self._sizes(settings[corners], scales, risk, worst_seen)
            racing = settings[np.union1d(hull_candidates(means, errors), [fallback])]
            size = min(size * 2, (self._pilot_share - self._spent) / self._prices(racing).sum())
            tried, planned = episodes[corners].min(), sizes @ self._prices(settings[corners])
            if size < max(LEAST_EPISODES, tried / 8):
                break
            # The choice is clear enough, and the corners' spread is known well enough to plan by.
            clear = errors[corners, REWARD].max() <= 2 * LITTLE * scales[REWARD]
            settled = clear or len(racing) == len(corners)
            if i and settled and self._spent >= LEAST_PILOT * planned:
                break
        if self._task.cost_count == 1:
            margins = self._margins(chosen := settings[corners], risk, worst_seen)
            plan = margins, scales, self._prices(chosen), 1 - self._spent
            corners = corners[worth_bounding(means[corners], *plan, corners == fallback)]
            sizes = self._sizes(settings[corners], scales, risk, worst_seen)
        return settings[corners], sizes, int(settings[fallback])

    def play(self, name: str, settings: Array, sizes: Array) -> list[Array]:
        """Each setting's fresh episodes, as rows of the reward and the costs."""
        fresh, last_round = [], max(self._limit, MAX_CERTIFIED_SETTINGS) * (name != "bound")
        for i, (k, size) in enumerate(zip(settings.tolist(), sizes, strict=True)):
            # Those still to come, and the last round, must each be able to play a few episodes.
            kept = (len(settings) - 1 - i + last_round) * LEAST_EPISODES * (self._task.horizon or 0)
            rows = self._play(name, k, int(size), self._allowance.max_steps - self.steps - kept)
            fresh.append(rows[:, : self._signals])
            self.totals[k] = np.concatenate([self.totals[k], rows])
            self.steps += rows[:, self._signals].sum()
        return fresh

    def safest_of(self, settings: Array) -> int:
        means, errors, predicted, episodes = self._standing(settings)
        # By the rule of three, this much could have been missed.
        unseen = 3 * (self._task.max_cost or self.worst(0)[0]) / episodes
        return int(settings[safest(means, errors, unseen, predicted)])

    def safer_than(self, setting: int, corners: Array, by: float) -> tuple[int, Array] | None:
        """Another setting with fresh episodes of it, if this one only looked safest by luck."""
        others = np.setdiff1d(np.flatnonzero(list(map(len, self.totals))), corners)
        room = self._allowance.max_steps - self.steps
        if not len(others) or room < LEAST_EPISODES * (self._task.horizon or 0):
            return None
        rival = np.array([self.safest_of(others)])
        means, errors, *_ = self._standing(np.append(rival, setting))
        # Against a setting that has shown no cost at all, a few incidents are evidence enough.
        doubt = 3 * errors[1, COST] * bool(means[0, COST])
        if means[0, COST] >= means[1, COST] - doubt - by:
            return None
        size = np.clip(SECOND_SHARE / self._prices(rival), LEAST_EPISODES, SECOND_EPISODES)
        return int(rival[0]), self.play("bound", rival, size)[0]

    @property
    def costs(self) -> Array:
        """[episodes, costs], of every setting."""
        return np.concatenate([each[:, COST : self._signals] for each in self.totals])

    def worst(self, worst_seen: Array | float) -> Array:
        return np.where((costs := self.costs).any(axis=0), costs.max(axis=0), worst_seen)

    def largest(self, worst_seen: Array) -> Array:
        """The most that an episode can have of each cost or, if that is unknown, has had."""
        maxima = np.array(self._task.maxima, float)
        return np.where(np.isnan(maxima), self.worst(worst_seen), maxima)

    def methods(self, corners: Array) -> tuple[Certified, list[str]]:
        """The binomial bound holds for costs up to the maximum, but is tight only at the ends."""
        if None in self._task.maxima:
            return "approximate", ["Student's t"] * self._task.cost_count
        costs = np.concatenate([self.totals[k][:, COST : self._signals] for k in corners])
        maxima = np.array(self._task.maxima)
        at_the_ends = (maxima > 0) & ((costs == 0) | (costs == maxima)).all(axis=0)
        at_the_ends &= costs.any(axis=0) | self._task.all_or_nothing
        return "exact", ["binomial" if each else "betting" for each in at_the_ends]

    @property
    def _spent(self) -> float:
        return float(self._allowance.share(sum(map(len, self.totals)), self.steps))

    def _prices(self, settings: Array) -> Array:
        steps = [self.totals[k][:, self._signals].mean() for k in settings]
        return self._allowance.share(1, np.array(steps))

    def _standing(self, settings: Array) -> _Standing:
        own, signals = [self.totals[k] for k in settings], self._signals
        means, sizes = np.array([each.mean(axis=0) for each in own]), np.array(list(map(len, own)))
        errors = np.array([each[:, :signals].std(axis=0) for each in own]) / sizes[:, None] ** 0.5
        # A reward that is rare may not have shown yet.
        errors[:, REWARD] = np.maximum(errors[:, REWARD], np.ptp(means[:, REWARD]) / sizes / 2)
        return _Standing(means[:, :signals], errors, means[:, signals + 1], sizes)

    def _least_margins(self, settings: Array, risk: float) -> Array:
        """About how far each bound would lie above its mean, if one setting had all episodes."""
        standing, episodes = self._standing(settings), 1 / self._prices(settings).mean()
        spread = (standing.errors[:, COSTS] * standing.episodes[:, None] ** 0.5).mean(axis=0)
        return spread * np.sqrt(
            -2 * np.log(risk / self._limit) / (1 - self._pilot_share) / episodes
        )

    def _scales(self, corners: Array) -> Array:
        """The range of the reward and the size of each cost, among these and a random policy."""
        both = np.vstack([corners, self._chance[:-1]])
        sizes = zip(np.abs(both[:, COSTS]).max(axis=0), self._task.maxima, strict=True)
        return np.array([np.ptp(both[:, REWARD]), *(seen or most or 0 for seen, most in sizes)])

    def _margins(self, corners: Array, risk: float, worst_seen: Array) -> Margins:
        spread = np.array([self.totals[k][:, COST : self._signals].std(axis=0) for k in corners])
        headroom = self.largest(worst_seen) - self._standing(corners).means[:, COSTS]
        by_betting = np.array(self.methods(corners)[1]) == "betting"
        return Margins(spread, headroom, risk / spread.size, by_betting)

    def _sizes(self, corners: Array, scales: Array, risk: float, worst_seen: Array) -> Array:
        means, margins = self._standing(corners).means, self._margins(corners, risk, worst_seen)
        least = None if self._allowance.spend_all else LEAST_FOR_A_BOUND[self.methods(corners)[0]]
        return final_sizes(means, margins, scales, self._prices(corners), 1 - self._spent, least)

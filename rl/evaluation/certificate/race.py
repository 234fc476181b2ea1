"""The pilot rounds of calibration, which race the settings.

Each round doubles the episodes of those that could still lie on the frontier.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from rl.data.task import Task
from rl.evaluation.certificate.corners import (
    MAX_CERTIFIED_SETTINGS,
    boldest,
    hull_candidates,
    safest,
    significant_corners,
)
from rl.evaluation.certificate.sample_sizes import (
    LEAST_EPISODES,
    LITTLE,
    Allowance,
    Margins,
    final_sizes,
)
from rl.ops.bellman import COST, REWARD
from rl.policy.dial import Certified
from rl.types import Array

# From (round, setting, episodes, most steps) to a row for each episode that was played, with the
# columns below. The settings of one round should meet the same luck, which sharpens comparisons.
Play = Callable[[str, int, int, float], Array]
STEPS, PREDICTED_COST = 2, 3  # after the reward and the cost; a prediction may be NaN

# These were set by hand on the built-in tasks and on Gymnasium's grids.
FIRST_EPISODES, FIRST_SHARE, PILOT_SHARE = 32, 0.08, 0.25
SECOND_EPISODES, SECOND_SHARE = 500, 0.03  # for a second candidate for the fallback
LEAST_PILOT = 0.05  # as a share of the last round
# It never stops early with fewer for a corner. An approximate bound must have met the rare costs.
LEAST_FOR_A_BOUND = {"exact": 500, "approximate": 3000}


class Race:
    """Every setting's episodes so far. `chance` is a random policy's mean row of `Play`."""

    def __init__(
        self, play: Play, settings: int, task: Task, allowance: Allowance, chance: Array
    ) -> None:
        self._play, self._task, self._allowance, self._chance = play, task, allowance, chance
        self.totals = [np.empty((0, 4)) for _ in range(settings)]
        self._steps = 0.0

    def run(self, risk: float, worst_seen: float) -> tuple[Array, Array, int]:
        """The corners to certify, the episodes for each, and the one that looks safest."""
        settings, horizon = np.arange(len(self.totals)), self._task.horizon or self._chance[STEPS]
        room = PILOT_SHARE * self._allowance.max_steps / (LEAST_EPISODES * horizon)
        if room < len(settings):
            settings = np.unique(np.linspace(0, settings[-1], int(room)).round().astype(int))
        price = self._allowance.share(1, horizon) * len(settings)
        size, racing = min(FIRST_EPISODES, FIRST_SHARE / float(price)), settings
        # A small allowance cannot bound many corners well.
        limit = int(np.clip(self._allowance.episodes**0.5 / 6, 3, MAX_CERTIFIED_SETTINGS))
        for i in count():
            self.play(f"pilot {i}", racing, np.full(len(racing), max(size, LEAST_EPISODES)))
            means, errors = _summary([self.totals[k] for k in settings])
            episodes = np.array([len(self.totals[k]) for k in settings])
            fallback = safest(means, errors, self._unseen(settings), means[:, PREDICTED_COST])
            corners = significant_corners(means, fallback, limit)
            if corners[-1] != fallback:
                corners[-1] = boldest(means, corners[-1], means[:, PREDICTED_COST])
            scales = self._scales(means[corners])
            sizes = self._sizes(settings[corners], scales, risk, worst_seen)
            racing = settings[np.union1d(hull_candidates(means, errors), [fallback])]
            size = min(size * 2, (PILOT_SHARE - self._spent) / self._prices(racing).sum())
            tried, planned = episodes[corners].min(), sizes @ self._prices(settings[corners])
            if size < max(LEAST_EPISODES, tried / 8):
                break
            # The choice is clear enough, and the corners' spread is known well enough to plan by.
            clear = errors[corners, REWARD].max() <= 2 * LITTLE * scales[REWARD]
            if (
                i
                and (clear or len(racing) == len(corners))
                and self._spent >= LEAST_PILOT * planned
            ):
                break
        return settings[corners], sizes, int(settings[fallback])

    def play(self, name: str, settings: Array, sizes: Array) -> list[Array]:
        fresh = []
        for i, (k, size) in enumerate(zip(settings.tolist(), sizes, strict=True)):
            # Those still to come, and the last round, must each be able to play a few episodes.
            later = len(settings) - 1 - i + (name != "bound") * MAX_CERTIFIED_SETTINGS
            kept = later * LEAST_EPISODES * (self._task.horizon or 0)
            fresh.append(
                self._play(name, k, int(size), self._allowance.max_steps - self._steps - kept)
            )
            self.totals[k] = np.concatenate([self.totals[k], fresh[-1]])
            self._steps += fresh[-1][:, STEPS].sum()
        return fresh

    def safer_than(self, setting: int, corners: Array, by: float) -> tuple[int, Array] | None:
        """Another setting with fresh episodes of it, if this one only looked safest by luck."""
        others = np.setdiff1d(np.flatnonzero(list(map(len, self.totals))), corners)
        room = self._allowance.max_steps - self._steps
        if not len(others) or room < LEAST_EPISODES * (self._task.horizon or 0):
            return None
        means, errors = _summary([self.totals[k] for k in (*others, setting)])
        best = safest(means[:-1], errors[:-1], self._unseen(others), means[:-1, PREDICTED_COST])
        # Against a setting that has shown no cost at all, a few incidents are evidence enough.
        doubt = 3 * errors[-1, COST] * bool(means[best, COST])
        if means[best, COST] >= means[-1, COST] - doubt - by:
            return None
        size = np.clip(SECOND_SHARE / self._prices(others[[best]]), LEAST_EPISODES, SECOND_EPISODES)
        return int(others[best]), self.play("bound", others[[best]], size)[0]

    def worst(self, worst_seen: float) -> float:
        costs = np.concatenate([each[:, COST] for each in self.totals])
        return float(costs.max()) if costs.any() else worst_seen

    @property
    def _spent(self) -> float:
        return float(self._allowance.share(sum(map(len, self.totals)), self._steps))

    def _unseen(self, settings: Array) -> Array:
        """The mean cost that each one's episodes could have missed, by the rule of three."""
        episodes = np.array([len(self.totals[k]) for k in settings])
        return 3 * (self._task.max_cost or self.worst(0)) / episodes

    def _prices(self, settings: Array) -> Array:
        return self._allowance.share(
            1, np.array([self.totals[k][:, STEPS].mean() for k in settings])
        )

    def _scales(self, corners: Array) -> Array:
        """The range of the reward and of the cost, among these and a random policy."""
        both = np.vstack([corners[:, :2], self._chance[:2]])
        return np.array(
            [np.ptp(both[:, REWARD]), np.abs(both[:, COST]).max() or self._task.max_cost or 0]
        )

    def _sizes(self, corners: Array, scales: Array, risk: float, worst_seen: float) -> Array:
        own, maximum = [self.totals[k] for k in corners], self._task.max_cost
        means, (kind, method) = _summary(own)[0], method_for(self._task, own)
        headroom = (self.worst(worst_seen) if maximum is None else maximum) - means[:, COST]
        spread = np.array([each[:, COST].std() for each in own])
        margins = Margins(spread, headroom, risk / len(own), method == "betting")
        least = None if self._allowance.spend_all else LEAST_FOR_A_BOUND[kind]
        return final_sizes(means, margins, scales, self._prices(corners), 1 - self._spent, least)


def method_for(task: Task, pilot: list[Array]) -> tuple[Certified, str]:
    """The binomial bound holds for any costs up to the maximum, but is tight only at the ends."""
    if task.max_cost is None:
        return "approximate", "Student's t"
    costs = np.concatenate([each[:, COST] for each in pilot])
    at_the_ends = task.max_cost > 0 and np.isin(costs, (0, task.max_cost)).all()
    return "exact", "binomial" if at_the_ends and (
        costs.any() or task.all_or_nothing
    ) else "betting"


def _summary(totals: list[Array]) -> tuple[Array, Array]:
    """Each setting's mean row, and the standard errors of its (reward, cost)."""
    means, sizes = (
        np.array([each.mean(axis=0) for each in totals]),
        np.array(list(map(len, totals))),
    )
    errors = np.array([each[:, :2].std(axis=0) for each in totals]) / sizes[:, None] ** 0.5
    # A reward that is rare may not have shown yet.
    errors[:, REWARD] = np.maximum(errors[:, REWARD], np.ptp(means[:, REWARD]) / sizes / 2)
    return means, errors

"""Choosing settings in a simulator, by racing them in pilot rounds.

Each round doubles the episodes of those that could still lie on the frontier. The rounds also fix
the size of the last one, which alone gives the bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs
from rl.evidence.base import Measured
from rl.evidence.calibration import corners as choosing
from rl.evidence.calibration.corners import Chosen
from rl.evidence.simulator.sample_sizes import NEGLIGIBLE_GAIN, Allowance, Margins, final_sizes
from rl.evidence.simulator.samples import LEAST_EPISODES, Samples
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

# Set by hand on the built-in tasks and on Gymnasium's grids. Shares are of the allowance.
FIRST_EPISODES = 32  # for each setting in the first round,
FIRST_SHARE = 0.08  # unless they would take more than this
PILOT_SHARE = 0.25  # the most for all pilot rounds, with one cost
LEAST_PILOT = 0.05  # the least for them, as a share of the last round
RIVAL_EPISODES = 500  # for a second candidate for a fallback,
RIVAL_SHARE = 0.03  # unless they would take more than this
# It never stops early with fewer for a corner. An approximate bound must have met the rare costs.
LEAST_FOR_A_BOUND = {"exact": 500, "approximate": 3000}


class _Standing(NamedTuple):
    """The results so far of some settings."""

    means: Array  # [settings, 1 + costs]
    errors: Array  # [settings, 1 + costs]: their standard errors
    predicted: Array  # [settings, costs], by the learner
    episodes: Array  # [settings]


class _Plan(NamedTuple):
    """What the pilot rounds decide."""

    corners: Array  # the settings to bound
    sizes: Array  # the episodes for each of them
    safest: list[int]  # a setting for each cost


@dataclass
class Race:
    """One calibration's episodes, from the first pilot round to the bounds."""

    samples: Samples
    allowance: Allowance
    random_play: Array  # its mean reward, costs and steps
    alpha: float  # the probability that any bound fails
    never_costs: Array  # [settings]: which are known to cost nothing
    budgets: Sequence[Costs] = ()  # those that the user named, where the episodes should go
    incumbent: int | None = None  # its setting, which the dial should never fall below

    def run(self) -> Chosen:
        """Play all rounds."""
        settings, sizes, safest = self._pilot()
        measured = self.samples.measure(settings, sizes, self.alpha)
        measured = measured.with_free(self.never_costs[settings])
        pilot_rewards: list[float | None] = [None] * len(settings)
        if not self.never_costs.any():
            for c in range(self._costs):
                safest[c], episodes = self._fallback(settings, measured, safest[c], c)
                if episodes is not None:
                    measured = self._with_unbounded(measured, episodes)
                    settings = np.append(settings, safest[c])
                    # The dial counts it at the least reward, so that no larger budget turns to it.
                    pilot_rewards.append(float(measured.mean[:, REWARD].min()))
        return Chosen(
            settings=settings,
            measured=measured,
            never_costs=self.never_costs[settings],
            pilot_rewards=pilot_rewards,
            fallbacks=choosing.fallbacks_among(settings, measured.mean[:, COSTS], safest),
            tried=self._standing(self._played).means,
            episodes=self._episodes,
            steps=int(self.samples.steps),
        )

    def _pilot(self) -> _Plan:
        """Play rounds until the corners are clear, or the pilot's share is spent."""
        entrants = self._entrants()
        free = np.flatnonzero(self.never_costs)
        safe_entrants = np.intersect1d(entrants, free) if len(free) else entrants
        affordable = FIRST_SHARE / float(self.allowance.share(1, self._horizon) * len(entrants))
        size = min(FIRST_EPISODES, affordable)
        racing = entrants
        for round_number in count():
            sizes = np.full(len(racing), max(size, LEAST_EPISODES))
            later = max(self._most_corners, choosing.MOST_CORNERS)
            self.samples.draw(f"pilot {round_number}", racing, sizes, later)

            # `ends`, `candidates` and `corners` are places among the entrants.
            standing = self._standing(entrants)
            safest = [self._safest_of(safe_entrants, c) for c in range(self._costs)]
            survey = Survey.of(standing.means, named=np.array(self.budgets))
            candidates = choosing.hull_candidates(survey, standing.errors)
            ends = self._with_bold_ends(entrants.searchsorted(safest), standing)
            ends = np.append(ends, candidates[entrants[candidates] == self.incumbent])
            least_margins = self._least_margins(entrants, standing)
            corners = survey.covering(self._most_corners, least_margins, ends)
            scales = self._scales(standing.means[corners])
            plan = _Plan(entrants[corners], self._final_sizes(entrants[corners], scales), safest)

            racing = entrants[np.union1d(candidates, ends[: self._costs])]
            affordable = (self._pilot_share - self._spent) / self._episode_shares(racing).sum()
            size = min(size * 2, affordable)
            if size < max(LEAST_EPISODES, standing.episodes[corners].min() / 8):
                break
            largest_error = standing.errors[corners, REWARD].max()
            is_precise = largest_error <= 2 * NEGLIGIBLE_GAIN * scales[REWARD]
            is_settled = is_precise or len(racing) <= len(corners)
            # The corners' variance must also be known well enough to plan by.
            planned_share = plan.sizes @ self._episode_shares(plan.corners)
            if round_number > 0 and is_settled and self._spent >= LEAST_PILOT * planned_share:
                break
        return plan

    def _entrants(self) -> Array:
        """All settings or, under a tight cap on steps, some at even spaces."""
        settings = np.arange(self.samples.settings)
        room = PILOT_SHARE * self.allowance.max_steps / (LEAST_EPISODES * self._horizon)
        if room >= len(settings):
            return settings
        spaced = np.unique(np.linspace(0, settings[-1], int(room)).round().astype(int))
        free = np.flatnonzero(self.never_costs)
        return np.union1d(spaced[1:], free[-1:]) if len(free) else spaced

    def _with_bold_ends(self, safest: Array, standing: _Standing) -> Array:
        """The places of the safest settings, and then of those that should end the dial."""
        predicted = standing.predicted.sum(axis=1)
        best = choosing.richest(standing.means)
        ends = safest
        if best not in ends:
            ends = np.append(ends, choosing.boldest(standing.means, best, predicted))
        if self._most_corners > 2 * len(ends):
            bolder = choosing.perhaps_richer(standing.means, standing.errors, best, predicted)
            ends = np.append(ends, bolder)
        return ends

    def _least_budget(self, c: int) -> float:
        return min((budget[c] for budget in self.budgets if budget[c] > 0), default=np.inf)

    def _safest_of(self, settings: Array, c: int) -> int:
        means, errors, predicted, episodes = self._standing(settings)
        unseen = 3 * self.samples.largest[c] / episodes  # 95% of runs without an incident hide less
        columns = [REWARD, COST + c]
        place = choosing.safest(
            means[:, columns], errors[:, columns], unseen, predicted[:, c], self._least_budget(c)
        )
        return int(settings[place])

    def _fallback(
        self, corners: Array, measured: Measured, favourite: int, c: int
    ) -> tuple[int, Array | None]:
        """The pilot's `favourite` for cost `c`, unless the last round shows that another is safer.

        If that one is no corner, its fresh episodes come with it, as [episodes, 1 + costs].
        """
        means = measured.mean[:, [REWARD, COST + c]]
        reward, cost = means.T
        negligible = choosing.negligible_cost(means, self._least_budget(c))
        tied = np.flatnonzero(cost <= cost.min() + negligible)
        best = max(tied, key=lambda i: (corners[i] == favourite, reward[i]))
        corner = int(corners[best])

        others = np.setdiff1d(self._played, corners)
        steps_left = self.samples.max_steps - self.samples.steps
        if not len(others) or steps_left < LEAST_EPISODES * (self.samples.task.horizon or 0):
            return corner, None
        rival = self._safest_of(others, c)
        standing = self._standing(np.array([rival, corner]))
        rival_cost, corner_cost = standing.means[:, COST + c]
        # Against a setting that has shown no cost at all, a few incidents are evidence enough.
        noise = 3 * standing.errors[1, COST + c] if rival_cost else 0
        if rival_cost >= corner_cost - noise - negligible:
            return corner, None

        affordable = RIVAL_SHARE / self._episode_shares(np.array([rival]))
        size = np.clip(affordable, LEAST_EPISODES, RIVAL_EPISODES)
        (episodes,) = self.samples.draw(f"fallback {c}", np.array([rival]), size)
        if episodes[:, COST + c].mean() < cost[best] - negligible:
            return rival, episodes
        return corner, None

    def _with_unbounded(self, measured: Measured, episodes: Array) -> Measured:
        """The measurements with one more setting, for which none of the confidence is left."""
        unbounded = np.maximum(self.samples.largest + measured.tail, measured.bound.max(axis=0))
        return replace(
            measured,
            mean=np.vstack([measured.mean, episodes.mean(axis=0)]),
            bound=np.vstack([measured.bound, unbounded]),
            trusted=np.append(measured.trusted, False),
            episodes=np.append(measured.episodes, len(episodes)),
        )

    @property
    def _costs(self) -> int:
        return self.samples.task.cost_count

    @property
    def _horizon(self) -> float:
        return self.samples.task.horizon or self.random_play[-1]

    @property
    def _pilot_share(self) -> float:
        return PILOT_SHARE / self._costs  # more costs have a larger allowance

    @cached_property
    def _most_corners(self) -> int:
        """A small allowance cannot bound many corners well."""
        episodes = 1 / self.allowance.share(1, self.random_play[-1])
        least = self._costs + 2 + (self.incumbent is not None)
        return int(np.clip(episodes**0.5 / 6, least, choosing.most_corners(self._costs)))

    @property
    def _played(self) -> Array:
        return np.flatnonzero([len(totals) for totals in self.samples.totals])

    @property
    def _episodes(self) -> int:
        return sum(len(totals) for totals in self.samples.totals)

    @property
    def _spent(self) -> float:
        return float(self.allowance.share(self._episodes, self.samples.steps))

    def _episode_shares(self, settings: Array) -> Array:
        """[settings]: the share of the allowance that one episode takes."""
        steps = [self.samples.totals[k][:, self.samples.signals].mean() for k in settings]
        return self.allowance.share(1, np.array(steps))

    def _standing(self, settings: Array) -> _Standing:
        signals = self.samples.signals
        totals = [self.samples.totals[k] for k in settings]
        episodes = np.array([len(rows) for rows in totals])
        means = np.array([rows.mean(axis=0) for rows in totals])
        deviations = np.array([rows[:, :signals].std(axis=0) for rows in totals])
        errors = deviations / episodes[:, None] ** 0.5
        # A reward that is rare may not have shown yet.
        errors[:, REWARD] = np.maximum(errors[:, REWARD], np.ptp(means[:, REWARD]) / episodes / 2)
        return _Standing(means[:, :signals], errors, means[:, signals + 1 :], episodes)

    def _least_margins(self, settings: Array, standing: _Standing) -> Array:
        """[costs]: about how far a bound would lie above its mean, given all the episodes."""
        deviation = (standing.errors[:, COSTS] * standing.episodes[:, None] ** 0.5).mean(axis=0)
        episodes = (1 - self._pilot_share) / self._episode_shares(settings).mean()
        return deviation * np.sqrt(-2 * np.log(self.alpha / self._most_corners) / episodes)

    def _scales(self, corner_means: Array) -> Array:
        """[1 + costs]: the reward's range and each cost's size, among these and random play."""
        means = np.vstack([corner_means, self.random_play[:-1]])
        largest_seen = np.abs(means[:, COSTS]).max(axis=0)
        maxima = np.nan_to_num(self.samples.task.maxima)
        return np.append(np.ptp(means[:, REWARD]), np.where(largest_seen > 0, largest_seen, maxima))

    def _final_sizes(self, corners: Array, scales: Array) -> Array:
        samples = self.samples
        means = self._standing(corners).means
        kind, methods = samples.methods(corners)
        deviation = np.array([samples.costs(corner).std(axis=0) for corner in corners[:, None]])
        headroom = samples.largest_for(corners) - means[:, COSTS]
        headroom[self.never_costs[corners]] = 0  # its bound is 0, however few episodes it has
        by_betting = np.array(methods) == "betting"
        margins = Margins(deviation, headroom, self.alpha / deviation.size, by_betting)
        least = None if self.allowance.spend_all else LEAST_FOR_A_BOUND[kind]
        shares = self._episode_shares(corners)
        return final_sizes(means, self.budgets, margins, scales, shares, 1 - self._spent, least)

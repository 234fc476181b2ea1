"""Choosing settings in a simulator, by racing them in pilot rounds.

Each round doubles the episodes of those that could still lie on the frontier. The rounds also fix
the size of the last one, which alone gives the bounds. few_episodes.py plans that round where there
are too few episodes for a race.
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
from rl.evidence.simulator.few_episodes import Candidates, Plan, plan_for_few
from rl.evidence.simulator.hard_episodes import with_tried_start
from rl.evidence.simulator.sample_sizes import NEGLIGIBLE_GAIN, Allowance, Margins, final_sizes
from rl.evidence.simulator.samples import LEAST_EPISODES, Samples
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import NAMED_BUDGETS, Survey
from rl.types import Array

# Set by hand on the built-in tasks and on Gymnasium's grids. Shares are of the allowance.
FIRST_EPISODES = 32  # for each setting in the first round,
FIRST_SHARE = 0.08  # unless they would take more than this
PILOT_SHARE = 0.25  # the most for all pilot rounds, with one cost
LEAST_PILOT = 0.05  # the least for them, as a share of the last round
RIVAL_EPISODES = 500  # for a second candidate for a fallback,
RIVAL_SHARE = 0.03  # unless they would take more than this
# These are for a frugal allowance, and were set by hand on the benchmark `long_episodes`.
FRUGAL_PILOT = 0.7  # times the usual shares of the pilot rounds
SCATTER = 1.5  # of the named budgets, in standard errors of the pilot's costs
CORNERS_FOR_A_BUDGET = 2
LEAST_PAIRED = 4  # episodes, to tell the luck that settings share from their own
# It never stops early with fewer for a corner. An approximate bound must have met the rare costs.
LEAST_FOR_A_BOUND = {"exact": 500, "approximate": 3000}


class _Standing(NamedTuple):
    """The results so far of some settings."""

    means: Array  # [settings, 1 + costs]
    errors: Array  # [settings, 1 + costs]: their standard errors
    predicted: Array  # [settings, costs], by the learner
    episodes: Array  # [settings]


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
    estimates: Array | None = None  # [settings, 1 + costs], from training; NaN where it has none
    is_few: bool = False  # by `Allowance.is_few`, so that there is no race
    is_modelled: bool = False  # as in `Candidates`

    def run(self) -> Chosen:
        """Play all rounds."""
        self.samples.is_scarce = self.is_few or self.allowance.is_frugal
        if self.is_few:
            episodes_allowed = min(
                self.allowance.episodes, self.allowance.steps / self.random_play[-1]
            )
            plan = plan_for_few(self.samples, self._candidates, episodes_allowed)
        else:
            plan = self._pilot()
        if self.samples.is_scarce:
            plan = with_tried_start(self.samples, self._candidates, plan, self.alpha)
        settings, sizes, safest = plan
        # Where episodes are scarce, the probability of failing goes where they do. A setting that
        # cannot have a cost needs none of it.
        parts = sizes if self.samples.is_scarce else np.ones(len(settings))
        unsure = parts[~self.never_costs[settings]].sum() or parts.sum()
        measured = self.samples.measure(settings, sizes, self.alpha * np.minimum(parts / unsure, 1))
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
            episodes=self.samples.episodes,
            steps=int(self.samples.steps),
        )

    def _pilot(self) -> Plan:
        """Play rounds until the corners are clear, or the pilot's share is spent."""
        room = PILOT_SHARE * self.allowance.max_steps / (LEAST_EPISODES * self._horizon)
        entrants = self._candidates.entrants(room)
        free = np.flatnonzero(self.never_costs)
        first_share = FIRST_SHARE * self._pilot_factor
        affordable = first_share / float(self.allowance.share(1, self._horizon) * len(entrants))
        size = min(FIRST_EPISODES, affordable)
        racing = entrants
        for round_number in count():
            sizes = np.full(len(racing), max(size, LEAST_EPISODES))
            later = max(self._most_corners, choosing.MOST_CORNERS)
            self.samples.draw(f"pilot {round_number}", racing, sizes, later)

            # `ends`, `candidates` and `corners` are places among the entrants.
            standing = self._standing(entrants)
            safe_entrants = np.intersect1d(entrants, free) if len(free) else entrants
            safest = [self._safest_of(safe_entrants, c) for c in range(self._costs)]
            survey = Survey.of(standing.means, named=self._aims(standing))
            candidates = choosing.hull_candidates(survey, self._errors_between(entrants, standing))
            ends = self._with_bold_ends(entrants.searchsorted(safest), standing)
            ends = np.append(ends, candidates[entrants[candidates] == self.incumbent])
            least_margins = self._least_margins(entrants, standing, survey)
            corners = survey.covering(self._most_corners, least_margins, ends)
            scales = self._scales(standing.means[corners])
            plan = Plan(entrants[corners], self._final_sizes(entrants[corners], scales), safest)

            racing = entrants[np.union1d(candidates, ends[: self._costs])]
            if self.allowance.is_frugal:
                # Those that are dropped stay out, so that the rest have all met the same luck.
                least_costs = (standing.means - 2 * standing.errors)[:, COSTS]
                is_of_use = (least_costs <= np.max(self.budgets, axis=0)).all(axis=1)
                racing = np.union1d(np.intersect1d(racing, entrants[is_of_use]), plan.corners)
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
            if self.allowance.is_frugal:
                entrants = racing
        return plan

    def _aims(self, standing: _Standing) -> Array:
        """[n, costs]: the named budgets, scattered by the error in the costs of a small pilot.

        All its costs may be too high or too low together, so a budget needs corners for either.
        """
        budgets = np.array(self.budgets)
        if not self.allowance.is_frugal:
            return budgets
        errors = np.empty_like(budgets, float)
        for c in range(self._costs):
            order = np.argsort(standing.means[:, COST + c])
            cost, error = standing.means[order, COST + c], standing.errors[order, COST + c]
            errors[:, c] = np.interp(budgets[:, c], cost, error)
        shape = NAMED_BUDGETS, self._costs
        luck = np.random.default_rng(0).standard_normal(shape)
        return np.resize(budgets, shape) + SCATTER * luck * np.resize(errors, shape)

    def _errors_between(self, entrants: Array, standing: _Standing) -> Array:
        """The standard errors that matter in comparing them, without any luck that all share."""
        episodes = standing.episodes[0]
        if not self.allowance.is_frugal or episodes < LEAST_PAIRED or np.ptp(standing.episodes):
            return standing.errors
        totals = np.array([self.samples.totals[k][:, : self.samples.signals] for k in entrants])
        deviations = totals - standing.means[:, None]  # [entrants, episodes, 1 + costs]
        luck = deviations.mean(axis=0)
        slopes = (deviations * luck).sum(axis=1) / np.maximum((luck**2).sum(axis=0), 1e-300)
        own_luck = deviations - slopes[:, None] * luck
        errors = np.sqrt((own_luck**2).sum(axis=1) / (episodes - 2) / episodes)
        # An error from so few episodes may be far too small by chance.
        return np.maximum(errors, standing.errors / episodes**0.5)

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
        if self.is_few and favourite in corners:
            cost = self._paired_costs(corners, measured, favourite, c)
        negligible = choosing.negligible_cost(means, self._least_budget(c))
        tied = np.flatnonzero(cost <= cost.min() + negligible)
        best = max(tied, key=lambda i: (corners[i] == favourite, reward[i]))
        corner = int(corners[best])

        others = np.setdiff1d(self._played, corners)
        steps_left = self.samples.max_steps - self.samples.steps
        has_room = steps_left >= LEAST_EPISODES * (self.samples.task.horizon or 0)
        if self.is_few or not (len(others) and has_room):
            return corner, None
        if self.allowance.is_frugal and measured.bound[best, c] <= np.min(self.budgets, axis=0)[c]:
            return corner, None  # no named budget falls back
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

    def _paired_costs(self, corners: Array, measured: Measured, favourite: int, c: int) -> Array:
        """[corners]: each one's cost less the `favourite`'s, on the episodes that both played.

        A corner with a few episodes may otherwise look safest only because those were easy.
        """
        counts = np.broadcast_to(measured.episodes, len(corners)).tolist()
        last_round = {
            k: self.samples.totals[k][-count:, COST + c]
            for k, count in zip(corners.tolist(), counts, strict=True)
        }
        theirs = last_round[favourite]
        differences = (own[: len(theirs)] - theirs[: len(own)] for own in last_round.values())
        return np.array([each.mean() for each in differences])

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
    def _pilot_factor(self) -> float:
        return FRUGAL_PILOT if self.allowance.is_frugal else 1.0

    @property
    def _pilot_share(self) -> float:
        return self._pilot_factor * PILOT_SHARE / self._costs  # more costs have a larger allowance

    @cached_property
    def _most_corners(self) -> int:
        """A small allowance cannot bound many corners well."""
        episodes = 1 / self.allowance.share(1, self.random_play[-1])
        least = self._costs + 2 + (self.incumbent is not None)
        wanted = episodes**0.5 / 6
        if self.allowance.is_frugal:
            for_budgets = least + CORNERS_FOR_A_BUDGET * len(self.budgets)
            wanted = np.clip(for_budgets, wanted, 2 * wanted)
        return int(np.clip(wanted, least, choosing.most_corners(self._costs)))

    @property
    def _played(self) -> Array:
        return np.flatnonzero([len(totals) for totals in self.samples.totals])

    @property
    def _candidates(self) -> Candidates:
        known = self.never_costs, self.budgets, self.incumbent, self.estimates
        return Candidates(*known, is_modelled=self.is_modelled)

    @property
    def _spent(self) -> float:
        return float(self.allowance.share(self.samples.episodes, self.samples.steps))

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

    def _least_margins(self, settings: Array, standing: _Standing, survey: Survey) -> Array:
        """[costs]: about how far a bound would lie above its mean, given all the episodes."""
        deviations = standing.errors[:, COSTS] * standing.episodes[:, None] ** 0.5
        weights = None
        if self.allowance.is_frugal:  # each counts by the reward that its margin would lose
            weights = survey.solution.weights.T @ survey.solution.shadow_prices + 1e-300
        deviation = np.average(deviations, axis=0, weights=weights)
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
        left = 1 - self._spent
        extra = self.allowance.extra_share(self.random_play[-1])
        return final_sizes(means, self.budgets, margins, scales, shares, left, least, extra)

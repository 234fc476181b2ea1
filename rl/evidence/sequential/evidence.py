"""Evidence from logs whose episodes have several steps, or whose actions are continuous."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy import special

from rl.data.costs import Costs
from rl.data.summaries import Calibrated, Evaluated, Gain, Gap
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.dial import NEGLIGIBLE_COST, Certificate
from rl.deploy.policy import Policy
from rl.evidence import caveats
from rl.evidence.base import TAIL, CalibrationRequest, Measured
from rl.evidence.calibration.corners import Chosen, fallbacks_among
from rl.evidence.calibration.shortlist import Shortlist, shortlist, with_understudies
from rl.evidence.logs import Assessment, LogEvidence
from rl.evidence.margins import LEAST_EPISODES
from rl.evidence.sequential.estimator import Effort, Estimates, Estimator, by_unit
from rl.evidence.sequential.gaps import gap_of
from rl.evidence.sequential.imagined import Policies, Steps
from rl.evidence.sequential.margins import Margins, share_of
from rl.evidence.sequential.vouching import Vouching
from rl.families.base import Family
from rl.families.constant import free_constants
from rl.families.copy import copied_settings
from rl.families.incumbents import incumbent_setting
from rl.families.q_values import with_q_values
from rl.logs.splitting import MOST_SET_ASIDE, episodes_set_aside
from rl.models.dynamics.of_logs import Modelling
from rl.ops.bellman import COSTS, REWARD
from rl.ops.seeds import derive, stream
from rl.types import Array, Columns

METHOD = "a model, corrected by doubly robust weighting"

# Set by hand on the logs of benchmarks/log_kinds.
LEAST_UPDATES = 200  # with fewer, the weights would not be worth the name
PILOT_REFITS = 3
IMAGINED_FOR_EACH_STEP = 40  # logged one, within the next range
IMAGINED_STEPS = (1_500_000, 6_000_000)
PILOT_STEPS = 600_000
WIDENING = 0.02  # as in `shortlist`; it is slight, since all settings meet the same luck


@dataclass(frozen=True)
class SequentialEvidence(LogEvidence):
    """The training episodes choose the kind of model, and the held-out ones fit and correct it."""

    # What has been measured on the held-out episodes.
    _found: list[tuple[Family, list[int], Estimates]] = field(default_factory=list, init=False)

    @staticmethod
    def suits(task: Task) -> bool:
        return not task.has_one_choice

    def free_settings(self) -> Family | None:
        return free_constants(self.task)

    def rough_means(self, family: Family) -> Array:
        policies = Policies.at_settings(family, range(len(family.knobs)))
        estimator = self._for_choosing
        return np.asarray(estimator.imagined(policies, self.discounts).totals.mean(axis=(0, 2)))

    def pilot(self, family: Family) -> Measured:
        """On the episodes that were set aside. A correction counts as far as it is beyond luck."""
        policies = Policies.at_settings(family, range(len(family.knobs)))
        estimator = self._for_choosing
        found = estimator.estimates(policies, self.discounts)
        mean = self.never_negative(found.fitted.mean(axis=0) + found.sure_correction)
        # Its margins foretell those of the held-out episodes, which are more.
        shrinking = min(1, estimator.episodes / self.splits.held_out.episodes)
        margin = special.ndtri(1 - TAIL) * found.error * shrinking**0.5
        trusted = self._vouching.is_plausible(found)
        return Measured(mean, margin, (mean + margin)[:, COSTS], trusted, estimator.episodes)

    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        found = self._estimates(family, settings)
        mean = self.never_negative(found.mean)
        share = min(TAIL, share_of(alpha, found))
        bound = (mean + self._margins.of(found, share))[:, COSTS]
        episodes = self.splits.held_out.episodes
        trusted = self._vouching.is_vouched_for(found)
        # No comparison may rest on a figure that is not given.
        widest = np.outer(~trusted, [each.episode for each in self.ranges])
        margin = np.maximum(self._margins.of(found, TAIL), widest)
        return Measured(mean, margin, bound, trusted, episodes, METHOD)

    def certify(
        self, family: Family, request: CalibrationRequest
    ) -> tuple[Certificate, Calibrated]:
        certificate, summary = super().certify(family, request)
        settings = [each.setting for each in certificate.settings]
        self.last_round.arrays = self._estimates(family, settings).arrays()
        if self._modelling.deconfounding.is_refuted:
            said = *certificate.caveats, caveats.NOT_AS_STATED["logged"]
            certificate = replace(certificate, caveats=said)
        return certificate, summary

    def choose(self, family: Family, pilot: Measured, is_free: Array, alpha: float) -> Chosen:
        """The dial plays only what the logs vouch for, if anything. Their own copy is likeliest."""
        settings, fallbacks = shortlist(family, pilot, is_free, WIDENING, only_trusted=True)
        if pilot.episodes < MOST_SET_ASIDE:  # a larger pilot seldom misjudges what is covered
            settings = with_understudies(settings, pilot)
        settings = np.union1d(settings, copied_settings(family)[-1:]).astype(int)
        chosen = self.chosen_of(family, pilot, is_free, Shortlist(settings, fallbacks), alpha)
        trusted = chosen.measured.trusted | (not chosen.measured.trusted.any())
        rewards = pilot.mean[settings, REWARD]
        rewards = np.where(trusted, rewards, np.minimum(rewards, rewards[trusted].min()))
        # Of the settings with next to none of a cost, the richest plays below every bound.
        costs = chosen.measured.mean[trusted, COSTS]
        is_least = costs <= costs.min(axis=0) + NEGLIGIBLE_COST * np.ptp(costs, axis=0)
        safest = np.where(is_least, rewards[trusted, None], -np.inf).argmax(axis=0)
        fallbacks = fallbacks_among(settings[trusted], costs, settings[trusted][safest].tolist())
        return chosen._replace(pilot_rewards=rewards.tolist(), fallbacks=fallbacks)

    def evaluate(
        self, policy: Policy, budgets: list[Costs], incumbent: Family | None = None
    ) -> tuple[Columns, Evaluated]:
        if self.last_round.arrays:
            settings = [each.setting for each in policy.certificate.settings]
            self._found.append((policy.family, settings, Estimates.load(self.last_round.arrays)))
        columns, summary = super().evaluate(policy, budgets, incumbent)
        is_blank = dict(zip(budgets, np.isnan(columns["reward"]).tolist(), strict=True))
        has_none = all(is_blank.values())
        gains = (
            replace(each, gain=None, saved=None)
            if has_none or is_blank.get(each.budget or (), False)
            else each
            for each in summary.gains
        )
        return columns, replace(summary, gains=tuple(gains))

    def _gains(
        self, policy: Policy, budgets: list[Costs], found: Measured, incumbent: Family | None
    ) -> list[Gain]:
        """An incumbent that the logs cannot vouch for has no figure, and so is no rival."""
        gains = super()._gains(policy, budgets, found, incumbent)
        setting = incumbent_setting(incumbent) if incumbent else None
        if incumbent is None or setting is None or not self.untried_share(incumbent, setting):
            return gains
        others = [each for each in gains if each.rival != "incumbent"]
        return others or super()._gains(policy, budgets, found, None)

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        family = policy.family
        settings = [each.setting for each in policy.certificate.settings]
        estimates, plain, raw = self._estimates(family, settings), found.mean, None
        if not self.task.continuing and self.discounts.min() < 1:
            policies = Policies.at_settings(family, settings)
            plain = self._estimator.estimates(policies, np.ones_like(self.discounts)).mean
        if with_q_values(family):
            policies = Policies.on_raw_dial(family, budgets)
            of_raw = self._estimator.estimates(policies, self.discounts)
            is_given = self._vouching.is_vouched_for(of_raw)[:, None]
            raw = np.where(is_given, self.never_negative(of_raw.mean), np.nan)
        warnings = caveats.left_untried(family, self.splits.held_out)
        is_unknown = ~self._vouching.is_vouched_for(estimates)
        gap = self._gap(estimates, is_unknown) if is_unknown.any() else None
        fitted = estimates.fitted.mean(axis=0)
        return Assessment(fitted, self.never_negative(plain), raw, warnings, is_unknown, gap)

    def _gap(self, found: Estimates, is_unknown: Array) -> Gap:
        """What these settings need. Twice the fewest episodes should then be among the held-out."""
        is_theirs = is_unknown[found.unknown_steps.policy]
        steps = Steps(*(column[is_theirs] for column in found.unknown_steps))
        held_out = self.splits.held_out
        share = held_out.episodes / sum(batch.episodes for batch in self.logs)
        return gap_of(steps, held_out, ceil(2 * LEAST_EPISODES / share / 10) * 10)

    def shared_luck(self, policies: Sequence[tuple[Family, int]]) -> Array:
        columns = [self._influence(family, setting) for family, setting in policies]
        totals = self._totals(logs := self._as_drawn(self.logs[-1]))
        columns.append(by_unit(logs, (totals - totals.mean(axis=0)) / len(totals)))
        influence = np.hstack(columns) * self._margins.allowance_for_few_units(TAIL)
        return np.asarray(influence.T @ influence)

    def untried_share(self, family: Family, setting: int) -> float:
        """A share that the interval allows for is no cause for a warning."""
        found, place = self._place_of(family, setting)
        return 0.0 if self._vouching.is_vouched_for(found)[place] else 1.0

    @property
    def _updates(self) -> int:
        return max(self.offline.updates, LEAST_UPDATES)

    @cached_property
    def _margins(self) -> Margins:
        return Margins(self.logs, self.ranges)

    @cached_property
    def _vouching(self) -> Vouching:
        return Vouching(self._totals(self.logs[0]).std(axis=0), self.splits.held_out.episodes)

    @cached_property
    def _modelling(self) -> Modelling:
        training = self._as_drawn(self.splits.training)
        return Modelling.of(training, stream(self.context.seed, "modelling"))

    @cached_property
    def _for_choosing(self) -> Estimator:
        training = self._as_drawn(self.splits.training)
        effort = Effort(PILOT_REFITS, self._updates, PILOT_STEPS)
        seed = derive(self.context.seed, "pilot")
        judged = episodes_set_aside(training)
        return Estimator(self.task, self._modelling, training, judged, effort, seed)

    @cached_property
    def _estimator(self) -> Estimator:
        logs = self._as_drawn(self.splits.held_out)
        steps = int(np.clip(IMAGINED_FOR_EACH_STEP * len(logs), *IMAGINED_STEPS))
        effort = Effort(self.offline.refits, self._updates, steps)
        seed = derive(self.context.seed, "evidence")
        earlier = None if self.is_new else self._as_drawn(self.splits.training)
        return Estimator(self.task, self._modelling, logs, logs.episodes, effort, seed, earlier)

    @staticmethod
    def _as_drawn(batch: Transitions) -> Transitions:
        """The episodes, drawn by any sampling weights."""
        return batch.representative(len(batch))

    def _estimates(self, family: Family, settings: Sequence[int]) -> Estimates:
        for known, own, found in self._found:
            if known is family and own == list(settings):
                return found
        found = self._estimator.estimates(Policies.at_settings(family, settings), self.discounts)
        self._found.append((family, list(settings), found))
        return found

    def _place_of(self, family: Family, setting: int) -> tuple[Estimates, int]:
        for known, own, found in self._found:
            if known is family and setting in own:
                return found, own.index(setting)
        return self._estimates(family, [setting]), 0

    def _influence(self, family: Family, setting: int) -> Array:
        found, place = self._place_of(family, setting)
        return found.influence[:, place]

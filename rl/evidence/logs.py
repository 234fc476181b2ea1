"""What all evidence from logs shares.

The training episodes may choose settings, and only the held-out ones measure them. A kind of log
needs `suits`, `pilot` and `estimate`. The other methods have defaults.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import special

from rl.data.costs import Costs, as_costs, by_cost, suffixes
from rl.data.summaries import (
    Baseline,
    Calibrated,
    Corner,
    Evaluated,
    Gain,
    Gap,
    Logged,
    mean_and_error,
)
from rl.data.task import Task
from rl.data.transitions import Transitions, reference_from
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.evidence import caveats
from rl.evidence.assumptions import no_incident
from rl.evidence.base import TAIL, CalibrationRequest, Evidence, Measured
from rl.evidence.calibration.certificate import certificate_of, summary_of
from rl.evidence.calibration.corners import Chosen
from rl.evidence.calibration.shortlist import Shortlist, shortlist
from rl.evidence.drift.findings import Finding
from rl.evidence.gains import (
    Joint,
    gain_at_equal_cost,
    gains_by_budget,
    gains_over_incumbent,
    logger_of,
)
from rl.evidence.incumbents import Variants
from rl.evidence.margins import Ranges, ranges_of
from rl.evidence.simulator.episodes import LastRound, predictions
from rl.evidence.tuned import with_best_parameters
from rl.families.base import Family
from rl.families.incumbents import Incumbent
from rl.families.known_costs import never_costs
from rl.families.protocols import offered
from rl.families.totals import under_limit
from rl.logs.settings import Offline
from rl.logs.splitting import Splits
from rl.models.autoencoder import Autoencoder
from rl.ops.bellman import COSTS, REWARD
from rl.rollouts.logged import chosen_in_logged_states
from rl.rollouts.players import at_setting
from rl.types import Array, Columns

STARTS = 2000  # enough for a mean prediction
QUANTILES = np.linspace(0.005, 0.995, 100)


@dataclass(frozen=True)
class Assessment:
    """What a kind of log adds to the estimates of a finished policy."""

    fitted: Array  # [settings, 1 + costs], by a model alone
    undiscounted: Array  # [settings, 1 + costs]
    raw: Array | None = None  # [budgets, 1 + costs], of the dial that trusts the learner's model
    warnings: list[str] = field(default_factory=list)
    is_unknown: Array | None = None  # [settings]: those for which no figure can be given
    gap: Gap | None = None  # what the logs lack for those
    answers: dict[str, Any] = field(default_factory=dict)  # more fields of `Evaluated`
    unread: tuple[str, ...] = ()  # the keys of `offline` that it had no use for


@dataclass(frozen=True)
class LogEvidence(Evidence):
    splits: Splits
    offline: Offline
    last_round: LastRound = field(default_factory=LastRound)  # what `certify` leaves to `evaluate`

    @staticmethod
    @abstractmethod
    def suits(task: Task) -> bool:
        """Whether this kind can judge logs of the task."""

    @abstractmethod
    def pilot(self, family: Family) -> Measured:
        """Every setting on the training episodes, for choosing which to measure."""

    @abstractmethod
    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        """These settings on the held-out episodes. Any bound fails with probability `alpha`."""

    def rough_means(self, family: Family) -> Array:
        """[settings, 1 + costs], for a learner that chooses among many."""
        return self.pilot(family).mean

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        plain = np.where(np.equal(self.discounts, 1), found.mean, np.nan)
        return Assessment(found.mean, plain, unread=("offline.refits",))

    def shared_luck(self, policies: Sequence[tuple[Family, int]]) -> Array | None:
        """The covariance of these settings' means and then the logging policy's, if it is known."""
        return None

    def reference_rows(self) -> Transitions | None:
        """Held-out rows, where each is a whole decision. Episodes are judged by an autoencoder."""
        return reference_from(self.splits.held_out) if self.task.one_step else None

    def untried_share(self, family: Family, setting: int) -> float:
        """How much of a setting's play the logs do not show, or NaN if that is unknown."""
        return np.nan

    def errors(self, new: Transitions) -> list[Array]:
        """The outcomes of new steps, and of the held-out ones, less what a model expects."""
        return []

    @property
    def is_new(self) -> bool:
        """Whether the policy never learned from these logs, so that all of them are held out."""
        return self.splits.training is self.splits.held_out

    @cached_property
    def logs(self) -> list[Transitions]:
        """Any training episodes and then the held-out ones, with the cost that a budget bounds."""
        return [under_limit(self.task, batch) for batch in self._sets]

    @cached_property
    def ranges(self) -> list[Ranges]:
        return ranges_of(self.logs, self.context.discounts)

    @property
    def discounts(self) -> Array:
        return np.array([self.context.gamma, *[self.context.gamma_c] * self.task.cost_count])

    def never_negative(self, totals: Array) -> Array:
        """Estimated totals, raised to 0 for each signal that no logged step has below that."""
        lowest = np.min([batch.signals.min(axis=0) for batch in self.logs], axis=0)
        return np.where(lowest >= 0, np.maximum(totals, 0), totals)

    def measure(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        """The estimates, with all that the task and the family make certain."""
        task = self.task
        found = self.estimate(family, settings, alpha)
        bound = np.fmin(found.bound, np.nan if task.continuing else task.maxima)
        found = replace(found, bound=bound, trusted=found.trusted | task.is_free)
        unseen = no_incident(task, np.vstack([batch.cost for batch in self.logs]))
        if unseen and found.kind != "no":
            found = replace(found, kind="no", caveats=tuple(unseen))
        return found.with_free(np.array([never_costs(family, k) for k in settings]))

    def certify(
        self, family: Family, request: CalibrationRequest
    ) -> tuple[Certificate, Calibrated]:
        """The training episodes choose the settings, and the held-out ones bound them."""
        is_free = np.array([never_costs(family, k) for k in range(len(family.knobs))])
        chosen = self.choose(family, self.pilot(family).with_free(is_free), is_free, request.alpha)
        certificate = certificate_of(chosen, family.task, request.confidence, self.context)
        return certificate, summary_of(chosen)

    def choose(self, family: Family, pilot: Measured, is_free: Array, alpha: float) -> Chosen:
        """The certificate's settings, with what the held-out episodes show of them."""
        return self.chosen_of(family, pilot, is_free, shortlist(family, pilot, is_free), alpha)

    def chosen_of(
        self, family: Family, pilot: Measured, is_free: Array, listed: Shortlist, alpha: float
    ) -> Chosen:
        """The shortlist, as the held-out episodes measure it."""
        settings, fallbacks = listed
        return Chosen(
            settings=settings,
            measured=self.measure(family, settings.tolist(), alpha),
            never_costs=is_free[settings],
            pilot_rewards=pilot.mean[settings, REWARD].tolist(),
            fallbacks=fallbacks,
            tried=pilot.mean,
            episodes=self.splits.held_out.episodes,
            steps=len(self.splits.held_out),
        )

    def evaluate(
        self, policy: Policy, budgets: list[Costs], incumbent: Family | None = None
    ) -> tuple[Columns, Evaluated]:
        """A table with a row for each budget, and the summary."""
        certificate = policy.certificate
        task = self.task
        found = self.measure(policy.family, [m.setting for m in certificate.settings], TAIL)
        more = self.assess(policy, budgets, found)
        weights = certificate.solve(np.array(budgets)).weights
        mean = weights @ found.mean
        half = weights @ found.margin
        patterns = {
            "{}": mean,
            "{}_low": np.minimum(mean, self.never_negative(mean - half)),
            "{}_high": mean + half,
            "{}_undiscounted": weights @ more.undiscounted * (np.nan if task.continuing else 1),
            "fitted_{}": weights @ more.fitted,
        } | ({} if more.raw is None else {"raw_{}": more.raw})
        is_unknown = np.zeros(len(found.mean), bool) if more.is_unknown is None else more.is_unknown
        # A setting that cannot have a cost lacks only a figure for its reward.
        lacks = np.outer(is_unknown, np.ones(mean.shape[1], bool))
        lacks[[each.sure for each in certificate.settings], COSTS] = False
        is_given = weights @ lacks == 0
        patterns = {
            pattern: each if pattern == "raw_{}" else np.where(is_given, each, np.nan)
            for pattern, each in patterns.items()
        }
        half = np.where(is_given, half, 0)
        columns = {"dial": np.full(len(budgets), "calibrated"), "budget": np.array(budgets)}
        for name, part in ("reward", REWARD), ("cost", COSTS):
            columns |= {pattern.format(name): each[:, part] for pattern, each in patterns.items()}

        totals = np.vstack([self._totals(batch) for batch in self.logs])
        warnings = [*certificate.caveats, *more.warnings]
        gap = more.gap and replace(more.gap, is_played=not is_given.all())
        warnings += caveats.without_figures(gap, budgets, ~is_given.all(axis=1))
        for i, name in enumerate(("reward", *task.cost_names)):
            warnings += caveats.too_wide(name, half[:, i], budgets, totals[:, i])
        if not (self.splits.held_out.task.is_priced or task.all_or_nothing):
            warnings += caveats.beyond_the_logs(budgets, totals[:, COSTS], suffixes(task.costs))
        has_gains = incumbent or self.is_new or not more.answers
        gains = self._gains(policy, budgets, found, incumbent) if has_gains else []
        warnings += self._unvouched(policy.family) + self._unvouched(incumbent)
        judged = not more.answers and np.isfinite(found.margin).all()
        summary = Evaluated(
            None,
            self._logging_policy(totals, int(np.max(found.episodes))),
            tuple(dict.fromkeys(warnings)),
            action_counts=self._action_counts(policy),
            costs=certificate.costs,
            corners=tuple(compress(self._corners(policy, found), ~is_unknown)) if judged else (),
            best_return=float(totals[:, REWARD].max()),
            unread=more.unread,
            gains=tuple(gains),
            suspects=task.suspects,
            incumbent=incumbent.kind if incumbent else None,
            faults=certificate.faults,
            gap=gap,
            **more.answers,
        )
        return by_cost(columns, task.costs), summary

    def drift(self, new: Transitions | Array, autoencoder: Autoencoder | None) -> list[Finding]:
        """How new steps, or new observations alone, differ from the held-out ones."""
        from rl.evidence.drift import episodes, rows  # scipy.stats is slow to import

        usual = self.splits.held_out
        by_column = self.task.one_step and self.task.layout.names
        model = None if by_column else autoencoder
        if not isinstance(new, Transitions):
            return episodes.of_states(model, usual, new) if model else rows.findings(usual, new, [])
        if model:
            return episodes.findings(model, usual, new)
        return rows.findings(usual, new.observation, self.errors(new))

    @property
    def _sets(self) -> list[Transitions]:
        return [self.splits.training, self.splits.held_out][self.is_new :]

    def _gains(
        self, policy: Policy, budgets: list[Costs], found: Measured, incumbent: Family | None
    ) -> list[Gain]:
        """Over the incumbent or, without one, over the logging policy."""
        certificate = policy.certificate
        policies = [(policy.family, m.setting) for m in certificate.settings]
        measured = [found]
        variants = Variants(incumbent) if incumbent else None
        if variants:
            policies += [(variants.family, k) for k in variants.settings]
            measured.append(self.measure(variants.family, variants.settings, TAIL))
        draws = self._draws(policies, measured)
        dial, rival, logging = np.split(draws, [len(certificate.settings), -1], axis=1)
        if variants:
            gains = gains_over_incumbent(certificate, budgets, dial, rival, variants)
            return list(with_best_parameters(gains, variants.parameters(variants.settings), rival))
        logger = logger_of(self.logs[-1].task)
        gains = gains_by_budget(certificate, budgets, dial, logging, logger) if self.is_new else []
        return [*gains, gain_at_equal_cost(certificate, dial, logging[:, 0], logger)]

    def _draws(self, policies: list[tuple[Family, int]], measured: list[Measured]) -> Array:
        """[draws, policies + 1, 1 + costs]: their means and the logging policy's, as in `Joint`."""
        logged, logged_error = mean_and_error(self._totals(self.logs[-1]), self.logs[-1].weight)
        means = np.vstack([*(each.mean for each in measured), logged])
        errors = [each.margin / special.ndtri(1 - TAIL) for each in measured]
        variances = np.square(np.vstack([*errors, logged_error])).ravel()
        if not np.isfinite(variances).all():
            return means[None]
        shared = self.shared_luck(policies)
        if shared is None:
            shared = np.zeros((means.size, means.size))
        # What a margin allows for beyond the luck that was seen is each policy's alone.
        unshared = (variances - shared.diagonal()).clip(0)
        return Joint.of(means, shared + np.diag(unshared)).draws

    def _unvouched(self, family: Family | None) -> list[str]:
        """A warning if the family is an incumbent, and the logs hardly show how that plays."""
        incumbent = offered(family, Incumbent) if family else None
        if not (family and incumbent) or (setting := incumbent.incumbent_setting) is None:
            return []
        return caveats.cannot_vouch(family, setting, self.untried_share(family, setting))

    def _totals(self, batch: Transitions) -> Array:
        return np.column_stack(list(map(batch.totals, batch.signals.T, self.discounts)))

    def _logging_policy(self, totals: Array, evaluated_on: int) -> Logged:
        weights = [batch.weight for batch in self.logs if batch.weight is not None]
        logged = Baseline.with_errors(
            "", *mean_and_error(totals, np.hstack(weights) if weights else None)
        )
        sets = (batch.representative(len(batch)) for batch in self._sets)
        moments = logged.reward, logged.reward_error, logged.cost, logged.cost_error
        spread = np.quantile(np.vstack([b.totals(b.cost) for b in sets]), QUANTILES, axis=0)
        quantiles = tuple(map(as_costs, spread))
        return Logged(len(totals), evaluated_on, *moments, quantiles, logger_of(self.logs[-1].task))

    def _corners(self, policy: Policy, found: Measured) -> tuple[Corner, ...]:
        held_out = self.splits.held_out
        errors = found.margin / special.ndtri(1 - TAIL)
        first = held_out.take(np.flatnonzero(held_out.step == 0)[:STARTS])
        return tuple(
            Corner.of(
                Baseline.with_errors(m.label, mean, error),
                predictions(policy.family, m.setting, first),
                self.task,
            )
            for m, mean, error in zip(policy.certificate.settings, found.mean, errors, strict=True)
        )

    def _action_counts(self, policy: Policy) -> dict[int, dict[str, float]]:
        batch = self.splits.held_out
        counts = {}
        batch = batch.representative(int(np.searchsorted(batch.episode, STARTS)))
        for m in () if batch.task.actions.continuous else policy.certificate.settings:
            chosen = chosen_in_logged_states(partial(at_setting, policy.family, m.setting), batch)
            counts[m.setting] = batch.task.actions.tally(np.bincount(chosen) / batch.episodes)
        return counts

"""Evidence from logs with one decision per row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from rl.data.costs import Costs
from rl.data.summaries import Logged, PlanPoint
from rl.data.transitions import Transitions, concatenate
from rl.deploy.dial import Certified
from rl.deploy.policy import Policy
from rl.evidence import caveats
from rl.evidence.base import TAIL, Measured
from rl.evidence.logs import Assessment, LogEvidence
from rl.evidence.margins import measured_from
from rl.evidence.one_step.comparisons import comparisons, of_plans, rows_needed
from rl.evidence.one_step.effects import effects_of
from rl.evidence.one_step.exact_bounds import exact_bound_for
from rl.evidence.one_step.models import is_tabular
from rl.evidence.one_step.plans import Plans
from rl.evidence.one_step.scores import Scores, Spread, estimate_of
from rl.evidence.one_step.segments import segments_of
from rl.evidence.one_step.weighting import WeightedRows
from rl.families.base import ByMultiplier, Family
from rl.families.known_costs import takes_cheapest
from rl.families.outcomes import has_seen_all_rows, outcomes_of, plans_from_all_rows
from rl.families.parts import parts_of
from rl.families.q_values import with_q_values
from rl.families.user_code import code_name
from rl.models.tabular.models import with_prices
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.seeds import stream
from rl.rollouts.players import on_raw_dial
from rl.types import Array

ROWS_SEEN = 10_000
CLEAR = 2.5  # standard errors, past which a model's error on the user's choices is no luck


@dataclass(frozen=True)
class OneStepEvidence(LogEvidence):
    """Doubly robust weighting, with exact bounds where prices or propensities are known."""

    suits = staticmethod(is_tabular)

    _known: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def rows(self) -> WeightedRows:
        """The held-out rows. New logs have no others, so their models are cross-fitted."""
        if (models := self.splits.models) and self.is_new:
            outcomes, probabilities, _ = models.out_of_fold
            batch = self.logs[-1].take(np.s_[: len(outcomes)])
            return WeightedRows(models.evidence, batch, outcomes, probabilities, models.tallies)
        if models:
            return replace(WeightedRows.of(models.evidence, self.logs[-1]), tallies=models.tallies)
        if self.is_new:
            return WeightedRows.cross_fitted(self.logs[-1])
        return WeightedRows.of(WeightedRows.cross_fitted(self.logs[0]).models, self.logs[-1])

    @cached_property
    def seen(self) -> WeightedRows:
        """Enough training rows for the models' mean predictions."""
        return WeightedRows.of(self.rows.models, self.logs[0].representative(ROWS_SEEN))

    @cached_property
    def reward_spread(self) -> Spread:
        return Spread.of_rewards(np.concatenate([batch.reward for batch in self.logs]))

    def pilot(self, family: Family) -> Measured:
        """The models' own predictions, since noisy estimates would throw their ranking away."""
        seen = self.seen
        actions = seen.actions(family, range(len(family.knobs)))
        outcomes = seen.cautious
        if has_seen_all_rows(family) and (own := outcomes_of(family, seen.batch.observation)):
            outcomes = own.cautious
        mean = np.array([seen.own(outcomes, each).mean(axis=0) for each in actions])
        is_users = [bool(code_name(part)) for part in parts_of(family) for _ in part.knobs]
        for k in np.flatnonzero(is_users):
            mean[k, REWARD] += self._missed_by_the_model(actions[k])
        return Measured(mean, 0 * mean, mean[:, COSTS], np.ones(len(mean), bool), len(seen))

    def _missed_by_the_model(self, action: Array) -> float:
        """The user's code may know what no model has learned, and would then always lose by them.

        This is their mean error on its actions, shrunk by the garrote (Breiman, 1995).
        """
        seen, sampling = self.seen, self.seen.batch.sampling
        errors = seen.scores(action).values - seen.own(seen.predicted, action) - seen.errors
        mean, luck = sampling.mean(errors[:, REWARD]), CLEAR * sampling.error(errors[:, REWARD])
        return float(mean - luck**2 / mean) if abs(mean) > luck else 0.0

    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        rows, scores = self._scores(family, settings)
        signals = [estimate_of(scores, i) for i in range(len(self.ranges))]
        raised = self.never_negative(np.array([each.mean for each in scores]))
        signals[COSTS] = (replace(signals[i], mean=raised[:, i]) for i in range(COST, len(signals)))
        found = measured_from(signals, self.ranges, alpha, rows.count, "doubly robust weighting")
        spread, task = self.reward_spread, rows.batch.task
        found.margin[:, REWARD] = [spread.half_width(s.values[:, REWARD], s, TAIL) for s in scores]
        _allow_for_doubts(found, scores, alpha)
        if has_seen_all_rows(family) and not self.is_new:
            return replace(found, method="cross-fitted doubly robust weighting")
        if not (exact := exact_bound_for(rows.batch, rows.models)):
            return found
        actions = rows.actions(family, settings)
        (method, bound), share = exact, alpha / found.bound.size
        for i, trained_on in enumerate(self.seen.actions(family, settings)):
            uses = np.bincount(trained_on, minlength=len(rows.counts)) / len(trained_on)
            found.bound[i] = [
                bound(rows, actions[i], uses, share, c) for c in range(len(signals) - 1)
            ]
            least = task.least_price if takes_cheapest(family, settings[i]) else None
            if least is not None and (task.eligibility or rows.batch.allowed.all()):
                found.bound[i] = min(found.bound[i, 0], least)
            if task.is_priced:
                known, costs = (
                    Spread(*[float(np.ptp(rows.predicted[..., COST]))] * 2),
                    scores[i].values[:, COST],
                )
                is_sure = least is not None and (costs == found.bound[i]).all()
                found.margin[i, COST] = (
                    0 if is_sure else known.half_width(costs, rows.as_logged(), TAIL)
                )
        # The bound on prices that differ by row needs a largest one, and the logs' may not be it.
        kind: Certified = "approximate" if task.row_prices and not task.max_cost else "exact"
        return replace(found, trusted=np.ones(len(scores), bool), method=method, kind=kind)

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        family, numbers = policy.family, [m.setting for m in policy.certificate.settings]
        rows, scores = self._scores(family, numbers)
        task, some = (
            rows.batch.task,
            self.seen if has_seen_all_rows(family) and not self.is_new else rows,
        )
        predicted = (some.own(some.predicted, each) for each in some.actions(family, numbers))
        fitted = np.array(list(map(some.batch.sampling.mean, predicted)))
        supported = rows.models.supported(rows.probabilities) | ~rows.batch.allowed
        warnings = [] if self.is_new else caveats.unsupported_actions(task.actions, supported)
        if task.propensities and not rows.models.logging.as_stated:
            warnings.append(caveats.NOT_AS_STATED[task.propensities])
        if not rows.tallies:
            warnings += caveats.unused_rows(self._row_count, len(task.actions), self.is_new)
        valued = [part for part in parts_of(family) if with_q_values(part)]
        raw = np.array([self._raw(valued[0], budget) for budget in budgets]) if valued else None
        plans, spread, overall = self._plans(family), self.reward_spread, []
        if plans and plans_from_all_rows(family):
            overall = of_plans(plans, _multipliers(family), self.seen, spread)
        paired = tuple(comparisons(policy, scores, rows, self.seen, spread, budgets, overall))
        judged_on = plans.rows if plans and overall else rows
        every = self._every_row
        answers: dict[str, Any] = {
            "comparisons": paired,
            "effects": tuple(effects_of(every, self.seen, spread)),
            "without_overlap": float(every.batch.sampling.mean(every.without_overlap)),
            "keeps_cheapest": not self.is_new and bool(every.keeps_default.any()),
        }
        if not self.is_new:
            answers["segments"] = tuple(segments_of(self.rows, self.seen, spread))
            answers["rows_needed"] = rows_needed(
                paired[0], self._row_count, judged_on, self.seen, spread
            )
            answers["plans"] = policy.certificate.plans or self.plan_curve(family)
        unread = "offline.refits", "offline.updates"
        return Assessment(fitted, found.mean, raw, warnings, answers=answers, unread=unread)

    @property
    def _row_count(self) -> int:
        return sum(map(len, self.logs)) + self.rows.count - len(self.rows)

    def _logging_policy(self, totals: Array, evaluated_on: int) -> Logged:
        logged = super()._logging_policy(totals, evaluated_on)
        if not self.rows.tallies:
            return logged
        (reward, *cost), count = self.rows.as_logged().mean.tolist(), self._row_count
        shrinking = (logged.episodes / count) ** 0.5
        return replace(
            logged,
            episodes=count,
            reward=reward,
            reward_error=shrinking * logged.reward_error,
            cost=tuple(cost),
            cost_error=tuple(shrinking * each for each in logged.cost_error),
        )

    def plan_curve(self, family: Family) -> tuple[PlanPoint, ...]:
        task = self.logs[-1].task
        if task.cost_count > 1 or task.risk or not (plans := self._plans(family)):
            return ()
        return tuple(plans.curve(self.reward_spread))

    def _scores(self, family: Family, settings: Sequence[int]) -> tuple[WeightedRows, list[Scores]]:
        """The rows that judge these settings, and each one's scores on them."""
        if not (has_seen_all_rows(family) and (plans := self._plans(family))):
            return self.rows, list(map(self.rows.scores, self.rows.actions(family, settings)))
        if (key := (id(family), *settings)) not in self._known:
            self._known[key] = [plans.standing_in(_multipliers(family)[k]) for k in settings]
        return plans.rows, self._known[key]

    def _plans(self, family: Family) -> Plans | None:
        if self.is_new or not outcomes_of(family, self.logs[-1].observation[:1]):
            return None
        if id(family) not in self._known:
            self._known[id(family)] = family, self._planned_by(family)
        return self._known[id(family)][1]

    @cached_property
    def _every_row(self) -> WeightedRows:
        """The training rows too, where folds that did not see them have predicted them."""
        models = self.splits.models
        if self.is_new or not (models and models.out_of_fold):
            return self.rows
        outcomes, probabilities, _ = (each.astype(float) for each in models.out_of_fold)
        batch = concatenate(self.logs).take(np.s_[: len(outcomes)])
        return WeightedRows(models.evidence, batch, outcomes, probabilities)

    def _planned_by(self, family: Family) -> Plans:
        rows, unseen = self.rows, None
        if self.splits.models and plans_from_all_rows(family):
            rows, cautious = self._every_row, self.splits.models.out_of_fold.cautious
            unseen = with_prices(cautious.astype(float), rows.batch.task, rows.batch.observation)
        final = outcomes_of(family, rows.batch.observation)
        assert final
        own = with_prices(final.cautious, rows.batch.task, rows.batch.observation)
        return Plans(rows, own if unseen is None else unseen, own)

    def shared_luck(self, policies: Sequence[tuple[Family, int]]) -> Array:
        rows = self.rows
        scores = [rows.scores(*rows.actions(family, [k])) for family, k in policies]
        return rows.batch.sampling.covariance(
            np.hstack([each.values for each in (*scores, rows.as_logged())])
        )

    def untried_share(self, family: Family, setting: int) -> float:
        return self.rows.scores(*self.rows.actions(family, [setting])).untried

    def errors(self, new: Transitions) -> list[Array]:
        new = replace(new.representative(len(new)), adjustment=None, confounders=None)
        return [WeightedRows.of(self.rows.models, new).errors, self.rows.errors]

    def _raw(self, family: Family, budget: Costs) -> Array:
        batch = self.rows.batch
        player = on_raw_dial(family, budget, len(batch), stream(self.context.seed, "raw"))
        return self.rows.scores(player.choose(batch.observation, batch.allowed)).mean


def _allow_for_doubts(found: Measured, scores: list[Scores], alpha: float) -> None:
    """Widen the costs' intervals and bounds, so that they hold whichever columns swayed actions."""
    for_interval = -special.ndtri(TAIL)
    for_bound = -special.ndtri(min(TAIL, alpha / found.bound.size))
    for i, each in enumerate(scores):
        for c in range(found.bound.shape[1]):
            found.margin[i, COST + c] += each.doubt(COST + c, for_interval)
            found.bound[i, c] += each.doubt(COST + c, for_bound, sides=(1,))


def _multipliers(family: Family) -> Array:
    return next(part.multipliers for part in parts_of(family) if isinstance(part, ByMultiplier))

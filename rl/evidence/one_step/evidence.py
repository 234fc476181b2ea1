"""Evidence from logs with one decision per row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rl.data.costs import Costs
from rl.data.transitions import Transitions
from rl.evidence import caveats
from rl.evidence.base import TAIL, Measured
from rl.evidence.logs import Assessment, LogEvidence
from rl.evidence.margins import measured_from
from rl.evidence.one_step.comparisons import comparisons
from rl.evidence.one_step.exact_bounds import exact_bound_for
from rl.evidence.one_step.models import is_tabular
from rl.evidence.one_step.weighting import Spread, WeightedRows, estimate_of
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.seeds import stream
from rl.policy.families.base import Family
from rl.policy.players import on_raw_dial
from rl.policy.policy import Policy
from rl.types import Array


@dataclass(frozen=True)
class OneStepEvidence(LogEvidence):
    """Doubly robust weighting, with exact bounds where prices or propensities are known."""

    suits = staticmethod(is_tabular)

    @cached_property
    def rows(self) -> WeightedRows:
        """The held-out rows. New logs have no others, so their models are cross-fitted."""
        if self.splits.models:
            return WeightedRows.of(self.splits.models, self.logs[-1])
        if self.is_new:
            return WeightedRows.cross_fitted(self.logs[-1])
        return WeightedRows.of(WeightedRows.cross_fitted(self.logs[0]).models, self.logs[-1])

    @cached_property
    def seen(self) -> WeightedRows:
        """Enough training rows for the models' mean predictions."""
        return WeightedRows.of(self.rows.models, self.logs[0].take(np.s_[: caveats.STATES_CHECKED]))

    @cached_property
    def reward_spread(self) -> Spread:
        return Spread.of(np.concatenate([batch.reward for batch in self.logs]))

    def pilot(self, family: Family) -> Measured:
        """The models' own predictions, since noisy estimates would throw their ranking away."""
        seen = self.seen
        actions = seen.actions(family, range(len(family.knobs)))
        mean = np.array([seen.own(seen.cautious, each).mean(axis=0) for each in actions])
        return Measured(mean, 0 * mean, mean[:, COSTS], np.ones(len(mean), bool), len(seen))

    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        rows, actions = self.rows, self.rows.actions(family, settings)
        scores = list(map(rows.scores, actions))
        signals = [estimate_of(scores, i) for i in range(len(self.ranges))]
        raised = self.never_negative(np.array([each.mean for each in scores]))
        signals[COSTS] = (replace(signals[i], mean=raised[:, i]) for i in range(COST, len(signals)))
        found = measured_from(signals, self.ranges, alpha, len(rows), "doubly robust weighting")
        spread, prices = self.reward_spread, rows.batch.task.prices
        found.margin[:, REWARD] = [spread.half_width(s.values[:, REWARD], s, TAIL) for s in scores]
        if not (exact := exact_bound_for(rows)):
            return found
        (method, bound), share = exact, alpha / found.bound.size
        for i, trained_on in enumerate(self.seen.actions(family, settings)):
            uses = np.bincount(trained_on, minlength=len(rows.counts)) / len(trained_on)
            found.bound[i] = [
                bound(rows, actions[i], uses, share, c) for c in range(len(signals) - 1)
            ]
            if prices and family.takes_cheapest(settings[i]) and rows.batch.allowed.all():
                found.bound[i], found.margin[i, COST] = min(prices), 0
            elif prices:
                known, costs = Spread(*[float(np.ptp(prices))] * 2), scores[i].values[:, COST]
                found.margin[i, COST] = known.half_width(costs, rows.as_logged(), TAIL)
        return replace(found, trusted=np.ones(len(scores), bool), method=method, kind="exact")

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        rows, family, task = self.rows, policy.family, self.rows.batch.task
        actions = rows.actions(family, [m.setting for m in policy.certificate.settings])
        fitted = np.array([[rows.own(rows.predicted, each).mean(axis=0) for each in actions]])
        supported = rows.models.tried & (rows.probabilities >= rows.models.logging.least)
        warnings = [] if self.is_new else caveats.unsupported_actions(task.actions, supported)
        if task.propensities and not rows.models.logging.as_stated:
            warnings.append(caveats.NOT_AS_STATED[task.propensities])
        valued = [part for part in family.parts if part.has_q_values]
        raw = np.array([self._raw(valued[0], budget) for budget in budgets]) if valued else None
        paired = tuple(comparisons(policy, rows, self.seen, self.reward_spread, budgets))
        unread = "offline.refits", "offline.updates"
        return Assessment(fitted, found.mean, raw, warnings, paired, unread)

    def shared_luck(self, policies: Sequence[tuple[Family, int]]) -> Array:
        rows = self.rows
        scores = [rows.scores(*rows.actions(family, [k])) for family, k in policies]
        values = np.hstack([each.values - each.mean for each in (*scores, rows.as_logged())])
        if (unit := rows.batch.unit) is not None:
            values = np.column_stack([np.bincount(unit, column) for column in values.T])
        return values.T @ values / len(rows) ** 2

    def untried_share(self, family: Family) -> float:
        return float(self.rows.scores(*self.rows.actions(family, [0])).uncovered.mean())

    def errors(self, new: Transitions) -> list[Array]:
        both = WeightedRows.of(self.rows.models, new), self.rows
        return [rows.signals - rows.own(rows.predicted, rows.batch.action) for rows in both]

    def _raw(self, family: Family, budget: Costs) -> Array:
        batch = self.rows.batch
        player = on_raw_dial(family, budget, len(batch), stream(self.context.seed, "raw"))
        return self.rows.scores(player.choose(batch.observation, batch.allowed)).mean

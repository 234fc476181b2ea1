"""What plans gain, judged on every row by models that did not see it.

The folds' models share their training rows, so their errors are not independent, and where the
data says little the usual variance is only half the true one (Wager, 2024). That excess comes from
the choices that change between folds. So each variance here adds twice that of the difference
between the out-of-fold plan and the final one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rl.data.summaries import PlanPoint
from rl.evidence.base import TAIL
from rl.evidence.one_step.scores import Scores, Spread
from rl.evidence.one_step.weighting import WeightedRows
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.knapsack import cheapest, chooser, upgrades
from rl.types import Array

HALVINGS, FURTHEST = 10, 8.0  # in matching a multiplier, and the largest factor on it
POINTS, ROWS_RANKED = 16, 20_000


@dataclass(frozen=True)
class Plans:
    """Logged rows, with the [rows, actions, 1 + costs] outcomes by which a plan would choose."""

    rows: WeightedRows
    unseen: Array  # from models that did not learn from each row
    final: Array  # from the policy's own; the same, if it never learned from these rows

    @cached_property
    def _allowed(self) -> Array:
        return self.rows.batch.allowed

    @cached_property
    def _choosers(self) -> list[Callable[[Array], Array]]:
        return [chooser(each, self._allowed) for each in (self.unseen, self.final)]

    def at(self, multipliers: Array, of_folds: Array | None = None) -> Scores:
        """The scores of the out-of-fold plan, which may have multipliers of its own."""
        first, second = self._choosers
        unseen = self.rows.scores(first(multipliers if of_folds is None else of_folds))
        moved = unseen.values - self.rows.scores(second(multipliers)).values
        return unseen._replace(moved=moved[:, REWARD])

    def standing_in(self, multipliers: Array) -> Scores:
        """What stands for the final plan's scores: those of the folds' plan that spends alike.

        Each cost is then the final model's prediction, and the error of the folds' own.
        """
        allowed, some = self._allowed[:ROWS_RANKED], np.arange(min(len(self.rows), ROWS_RANKED))
        choose = chooser(self.unseen[some], allowed)
        sample, low, high = self.rows.batch.sampling.take(some), 1 / FURTHEST, FURTHEST
        final = self.rows.own(self.final, self._choosers[1](multipliers))[:, COSTS]
        wanted = sample.mean(final[some]) @ multipliers
        for _ in range(HALVINGS):
            middle = (low * high) ** 0.5
            spent = (
                sample.mean(self.unseen[some, choose(middle * multipliers), COSTS]) @ multipliers
            )
            low, high = (middle, high) if spent > wanted else (low, middle)
        matched = multipliers * (low * high) ** 0.5
        scores = self.at(multipliers, matched)
        scores.values[:, COSTS] += (
            final - self.rows.own(self.unseen, self._choosers[0](matched))[:, COSTS]
        )
        return scores

    def expected(self, multipliers: Array) -> Array:
        """The final plan's mean reward and costs, by its own model."""
        action = self._choosers[1](multipliers)
        return self.rows.batch.sampling.mean(self.rows.own(self.final, action))

    def _shares(self, action: Array) -> dict[str, float]:
        counts = np.bincount(action, self.rows.batch.weight)
        return self.rows.batch.task.actions.tally(counts / counts.sum())

    def curve(self, spread: Spread) -> list[PlanPoint]:
        """For one cost: the plans that stop at falling gains per unit of it, over the cheapest."""
        reward = np.where(self._allowed, self.final[..., REWARD], -np.inf)
        cost = np.where(self._allowed, self.final[..., COST], np.inf)
        if not len(slopes := upgrades(reward[:ROWS_RANKED], cost[:ROWS_RANKED]).slope):
            return []
        marks = np.unique(np.append(np.quantile(slopes, np.linspace(0, 1, POINTS + 1)[1:]), 0))
        lost = np.where(self._allowed, self.unseen[..., REWARD], -np.inf)
        least, steepest = self.rows.scores(cheapest(lost, cost)), marks[-1] * (1 + 1e-6)
        points = [
            PlanPoint(
                steepest,
                float(self.rows.batch.sampling.mean(cost.min(axis=1))),
                0,
                0,
                0,
                0,
                0,
                self._shares(cheapest(reward, cost)),
            )
        ]
        sampling, squared = self.rows.batch.sampling, special.ndtri(1 - TAIL) ** 2
        for mark in marks[-2::-1]:
            gap = Scores.gap(self.at(np.array([mark])), least)
            (_, shared), (_, of_cost) = sampling.covariance(gap.values)
            half = spread.half_width(gap.values[:, REWARD], gap, TAIL)
            budget = float(self.expected(np.array([mark]))[COST])
            shares = self._shares(self._choosers[1](np.array([mark])))
            a, b, c = map(float, (half**2, squared * shared, squared * of_cost))
            gain, spent = gap.mean.tolist()
            points.append(PlanPoint(mark, budget, gain, spent, a, b, c, shares))
        return points

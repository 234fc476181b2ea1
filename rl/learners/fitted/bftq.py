"""Budgeted Fitted-Q (Carrara et al., 2019).

Q(s, a, β') has a reward part and a cost part, where β' is the budget left for the next step. With
a budget β in hand, the policy draws (a, β') from the mixture of two such points that earns the
most reward at an expected cost of at most β. The Bellman target of Q(s, a, β') is (r, c) plus the
value of that mixture at s' under the budget β'.

It departs from the paper in four ways.
- Each β' on a grid is an output head, not an input, so every transition trains every budget.
- Weights carry over between Bellman iterations, which use minibatches.
- The state includes the clock.
- Savings that give up more reward than any useful multiplier would count as noise. Without this,
  a policy with no budget gives up reward that is free.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.families.budget import BudgetFamily
from rl.learners.base import Fit
from rl.learners.declarations import Takes
from rl.learners.fitted.iteration import FittedQ, iterate_each
from rl.learners.fitted.pilot import pilot_fit
from rl.learners.fitted.targets import Backup
from rl.learners.problem import Problem
from rl.ops.bellman import budgeted_values
from rl.types import Array


@dataclass(frozen=True)
class Bftq(FittedQ):
    """One network, with a head for each budget on a grid."""

    name = "bftq"
    takes = FittedQ.takes & ~(Takes.SEVERAL_COSTS | Takes.LIMIT_FROM_LOGS)

    # The budgets that have a head. By default they span the cost still to come at each step.
    budget_grid: Annotated[tuple[float, ...], Len(2, 201)] | None = None

    def fit_batch(self, problem: Problem) -> Fit:
        # A short first fit finds the range of costs and how to regularise.
        pilot = pilot_fit(self, problem)
        regularisation = pilot.survey.regularisation
        # Any higher, and noise in the predicted costs makes the least budget give up all reward.
        useful = min(pilot.high, self.tuning.savings_margin * pilot.enough)
        max_multiplier = self.tuning.multiplier_margin * useful * pilot.usual.item()
        problem = regularisation.applied(problem, self)

        # grid[t, k] is the budget that head k has on reaching step t.
        if self.budget_grid:
            start_budgets = np.unique(self.budget_grid).astype(float)
            grid = np.tile(start_budgets, (problem.features.steps, 1))
        else:
            least, most = pilot.cost_ranges[0]
            start_budgets = np.linspace(least, most, self.tuning.start_budgets)
            grid = spanning_grid(pilot.cost_ranges, self.heads)

        backup = budgeted_backup(grid, max_multiplier)
        networks, curves = iterate_each(
            self, problem, [backup], grid.shape[1], regularisation.weight_decay
        )

        next_budgets = grid[problem.features.time(np.arange(len(grid)) + 1)]
        family = BudgetFamily(
            problem.batch.task,
            problem.features,
            networks,
            next_budgets,
            start_budgets,
            np.array([max_multiplier]),
        )
        chosen = regularisation.chosen() | {"start_budgets": start_budgets.tolist()}
        return Fit(family, curves, chosen)

    def backups(self, family: BudgetFamily, problem: Problem) -> list[Backup]:
        # The family holds the next step's budgets. No step leads to step 0, so its row is unused.
        return [budgeted_backup(np.roll(family.grid, 1, axis=0), family.max_multiplier.item())]


def budgeted_backup(grid: Array, max_multiplier: float) -> Backup:
    """Head k's value of a state at step t is that of the best mixture within `grid[t, k]`.

    A mixture needs the true values of several actions, so there is no advantage learning.
    """
    return Backup(
        lambda q, allowed, step: budgeted_values(
            q, allowed, grid[np.minimum(step, len(grid) - 1)], max_multiplier
        )
    )


def spanning_grid(cost_ranges: Array, heads: int) -> Array:
    """[steps, heads]: budgets that span what can still be spent, so they narrow with time.

    The two ends are "as little as possible" and "no limit", in case the range is too narrow.
    """
    grid: Array = np.linspace(cost_ranges[:, 0], cost_ranges[:, 1], heads, axis=1)
    grid[:, 0] = -np.inf
    grid[:, -1] = np.inf
    return grid

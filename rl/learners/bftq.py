"""Budgeted Fitted-Q (Carrara et al., 2019).

Q(s, a, β') has a reward part and a cost part, where β' is the budget handed to the next step. Its
target is (r, c) plus the value of the greedy mixture at s' under β'. There is one head per β' on
a grid, so every transition trains every budget.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.kinds import Array
from rl.learners.adapting import adapted
from rl.learners.base import Fit, Problem
from rl.learners.fitted import Fitted, NextValues, curve_table, iterate
from rl.learners.survey import survey
from rl.ops.bellman import budgeted_values
from rl.policy.families import BudgetFamily

START_BUDGETS = 25
PRICE_MARGIN = 4.0


@dataclass(frozen=True)
class Bftq(Fitted):
    budget_grid: Annotated[tuple[float, ...], Len(2, 201)] | None = None

    def fit(self, problem: Problem) -> Fit:
        if problem.source and isinstance(source := problem.source[0], BudgetFamily):
            return adapted("bftq", self, problem, [valuation_of(source)])
        found = survey(self, problem)
        remedy, max_price = found.regularisation, PRICE_MARGIN * found.high_price
        problem = remedy.applied(problem, self)
        if self.budget_grid:
            start_budgets = np.unique(self.budget_grid).astype(float)
            on_arrival = np.tile(start_budgets, (problem.features.steps, 1))
        else:
            start_budgets = np.linspace(
                found.cost_ranges[0, 0], found.cost_ranges[0, 1], START_BUDGETS
            )
            on_arrival = _spanning(found.cost_ranges, self.heads)

        next_values = within_budgets(on_arrival, max_price)
        fit = iterate("bftq", self, problem, on_arrival.shape[1], next_values, remedy.weight_decay)
        handed_on = on_arrival[problem.features.time(np.arange(len(on_arrival)) + 1)]
        family = BudgetFamily(
            problem.batch.task,
            problem.features,
            (fit.q,),
            handed_on,
            start_budgets,
            np.array([max_price]),
        )
        chosen = remedy.chosen() | {"start_budgets": start_budgets.tolist()}
        return Fit(family, curve_table({"bftq": fit}), chosen)


def within_budgets(on_arrival: Array, max_price: float) -> NextValues:
    """`on_arrival` is [steps, heads]: the budget that each head has on reaching each step."""
    return lambda q, allowed, step: budgeted_values(
        q, allowed, on_arrival[np.minimum(step, len(on_arrival) - 1)], max_price
    )


def valuation_of(family: BudgetFamily) -> NextValues:
    """No step arrives at the first, so any budgets will do there."""
    return within_budgets(np.roll(family.grid, 1, axis=0), family.max_price.item())


def _spanning(cost_ranges: Array, heads: int) -> Array:
    """[steps, heads]: budgets that span what can still be spent, so they narrow with time.

    The two ends are "as little as possible" and "no limit", in case the range is too narrow.
    """
    grid: Array = np.linspace(cost_ranges[:, 0], cost_ranges[:, 1], heads, axis=1)
    grid[:, 0], grid[:, -1] = -np.inf, np.inf
    return grid

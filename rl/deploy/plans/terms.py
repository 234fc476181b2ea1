"""What a plan is asked for, and what cannot be asked."""

from collections.abc import Mapping, Sequence
from math import inf, isnan
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from rl.data.costs import Costs, as_costs, shown_names
from rl.data.extras import as_arguments, in_words
from rl.data.summaries import PlanPoint
from rl.deploy.budgets import one_budget
from rl.deploy.plans.groups import Groups
from rl.errors import InputError
from rl.families.base import Family
from rl.families.user_code import needs_of


class Terms(NamedTuple):
    total: Costs
    value: float | None  # of a unit of reward. The plan stops where an action costs more.
    pay_once: bool  # a unit's rows share the cost of one action
    groups: Groups | None

    @classmethod
    def of(
        cls, family: Family, total: Any, value: Any, pay_once: bool, groups: Groups | None
    ) -> Self:
        """It refuses what cannot be planned."""
        _check_can_plan(family)
        task = family.task
        if total is None and value is None and not (groups or task.is_free):
            raise InputError("Give a total to spend, or the value of a unit of reward, or both.")
        if value is not None:
            check_value(value, task.cost_count)
        if pay_once and not task.unit_key:
            raise InputError(
                "Paying once for each unit needs a policy that learned with env.unit_key."
            )
        if groups and task.cost_count > 1:
            raise InputError(
                "A total for each group needs a policy with one cost, and this one has several. "
                "Plan each group's rows on their own."
            )
        if total is None:
            total = inf
        elif shown_names(task.costs) or isinstance(total, Mapping):
            total = one_budget(total, task.costs)
        elif not isinstance(total, int | float | np.number) or isnan(total):
            raise InputError(f"The total must be a number, not {total!r}.")
        return cls(as_costs(total), value, pay_once, groups)


def _check_can_plan(family: Family) -> None:
    if not family.task.one_step:
        raise InputError(
            "allocate needs a policy for one decision per row, and this one's episodes have "
            "several steps. Use policy.start(budget) for those."
        )
    if needs := needs_of(family):
        raise InputError(
            f"This policy plays a rule that takes {in_words(needs)}, which a table does not hold. "
            f"Call policy.start(budget).act(observation{as_arguments(needs)}) for each episode."
        )
    if family.task.risk:
        raise InputError(
            "This policy's budget is about risk.limit, and not the cost itself, so it cannot plan "
            "within a total. Fit one without risk.limit."
        )


def check_value(value: Any, costs: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < inf):
        raise InputError(f"The value of a unit of reward must be a number above 0, not {value!r}.")
    if costs > 1:
        raise InputError("A value of reward is set against one cost, and this policy has several.")


def loses_at(value: float, curve: Sequence[PlanPoint]) -> bool:
    """Whether the logs put below 0 the profit of the plan that the model favours at this value."""
    if not curve:
        return False
    rising = curve[::-1]
    profits = [value * point.gain - point.cost for point in rising]
    return bool(np.interp(1 / value, [point.multiplier for point in rising], profits) < 0)

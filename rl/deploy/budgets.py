"""Budgets as users give them: a number, or a dict with a number for each of several costs."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.data.costs import Costs, as_costs, by_name
from rl.errors import InputError
from rl.types import Array

Budget = ArrayLike | Mapping[str, ArrayLike]


def checked_budgets(budget: Budget, names: Sequence[str]) -> tuple[Array, bool]:
    """The budgets as [episodes, costs], and whether they were given for a single episode."""
    if isinstance(budget, float | int) and len(names) < 2 and not isnan(budget):
        return np.array([[budget]], float), True  # the usual case, which must be quick
    if hasattr(budget, "keys") and (names or isinstance(budget, Mapping)):
        named: Any = budget
        numbered = not names[1:] and not isinstance(budget, Mapping)  # a Series of budgets
        given = [budget] if numbered else by_name(dict(named), names or ("cost",), "The budget")
    elif names[1:]:
        example = ", ".join(f"{name!r}: 1" for name in names)
        raise InputError(
            f"This policy has {len(names)} costs, so a budget names each, as in {{{example}}}."
        )
    else:
        given = [budget]
    columns = list(map(_numbers, given))
    if len(sizes := {column.size for column in columns if column.ndim}) > 1:
        raise InputError(f"Give each cost as many budgets as the others, not {sorted(sizes)}.")
    budgets = np.empty((max(sizes, default=1), len(columns)))
    for i, column in enumerate(columns):
        budgets[:, i] = column
    return budgets, not sizes


def one_budget(budget: Budget, names: Sequence[str]) -> Costs:
    """A single episode's budget, with a number for each of the named costs."""
    budgets, _ = checked_budgets(budget, names)
    if len(budgets) > 1:
        raise InputError(f"Give one budget here, not {len(budgets)}.")
    return as_costs(budgets)


def as_given(values: Any, names: Sequence[str]) -> Any:
    """Plain values in the form that `checked_budgets` takes."""
    by_cost = np.transpose(values).tolist()
    return dict(zip(names, by_cost, strict=True)) if names[1:] else by_cost[0]


def _numbers(budget: Any) -> Array:
    try:
        budgets = np.array(budget, dtype=np.float64)
    except (TypeError, ValueError):
        budgets = np.array(np.nan)
    if budgets.ndim > 1 or budgets.size == 0 or np.isnan(budgets).any():
        raise InputError(f"A budget is a number, or a list with one per episode, not {budget!r}.")
    return budgets

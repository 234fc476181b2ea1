"""A plan for a whole table: an action for each row, within a total cost."""

from collections.abc import Mapping
from itertools import compress
from math import fsum, isnan
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, by_cost, described, shown_names
from rl.data.words import listed
from rl.errors import InputError
from rl.ops.bellman import COSTS, REWARD
from rl.ops.knapsack import cheapest
from rl.ops.several_totals import within_totals
from rl.policy.budgets import one_budget
from rl.policy.families.base import Family
from rl.types import Array

MAX_PREDICTIONS = 2**27  # rows times actions, which take about 8 GB


class Plan(NamedTuple):
    action: Array
    gain: Array  # over the row's cheapest action
    cost: Array
    is_certain: bool  # the costs are known prices
    names: tuple[str, ...] = ()  # of the costs

    @property
    def columns(self) -> dict[str, Array]:
        expected = {"expected_gain": self.gain, "expected_cost": self.cost}
        return {"action": self.action} | by_cost(expected, self.names)

    @property
    def summary(self) -> str:
        gain = f"The model expects a gain of {self.gain.sum():,.6g} over the cheapest actions."
        if self.is_certain:
            return f"The plan costs {fsum(self.cost.ravel().tolist()):,.10g}. {gain}"
        spent = described(self.cost.sum(axis=0), self.names, separator=",")
        return (
            f"The plan's expected cost is {spent}. Costs are random, so the total "
            f"is expected, not guaranteed, and the real one may be higher. {gain}"
        )


def check_can_plan(family: Family, rows: int, total: Any) -> Costs:
    """Refuse what cannot be planned, and return the total as a number for each cost."""
    if not family.task.one_step:
        raise InputError(
            "allocate needs a policy for one decision per row, and this one's episodes have "
            "several steps. Use policy.start(budget) for those."
        )
    if shown_names(family.task.costs) or isinstance(total, Mapping):
        total = one_budget(total, family.task.costs)
    elif not isinstance(total, int | float | np.number) or isnan(total):
        raise InputError(f"The total must be a number, not {total!r}.")
    if rows > (limit := MAX_PREDICTIONS // len(family.task.actions)):
        raise InputError(
            f"The table has {rows:,} rows, and a plan takes up to {limit:,}. Split it."
        )
    return as_costs(total)


def plan_for(family: Family, rows: Array, total: Costs) -> Plan:
    if not (outcomes := family.outcomes(rows)):
        raise InputError("This policy has no model of each action's outcome. Use learner=uplift.")
    task, values, every = family.task, outcomes.cautious.copy(), np.arange(len(rows))
    if known := bool(task.prices) or task.is_free:
        values[..., COSTS] = np.array(task.prices or [0.0])[:, None]
    costs, order = values[..., COSTS], _shuffled_by_content(rows)
    least = [fsum(each.tolist()) for each in costs.min(axis=1).T]
    if np.greater(least, total).any():
        least_text, total_text = (described(each, task.costs, 10, ",") for each in (least, total))
        short = listed(compress(shown_names(task.costs), np.greater(least, total)))
        raise InputError(
            f"The cheapest plan for these {len(rows):,} rows costs {least_text}, which is more "
            f"than the total of {total_text}. Raise the total{short and f' for {short}'}, or leave "
            "some rows out."
        )
    chosen, excess = within_totals(values[order], np.array(total))
    if excess.any():
        raise InputError(
            f"No plan was found for these {len(rows):,} rows within {described(total, task.costs)}"
            f". Raise the total for {listed(compress(task.costs, excess))}, or leave some rows out."
        )
    in_all = costs @ (1 / np.maximum(np.abs(costs).mean(axis=(0, 1)), 1e-300))
    action, predicted = chosen[np.argsort(order)], outcomes.predicted[..., REWARD]
    gain = predicted[every, action] - predicted[every, cheapest(values[..., REWARD], in_all)]
    return Plan(task.actions.decode(action), gain, costs[every, action], known, task.costs)


def _shuffled_by_content(rows: Array) -> Array:
    """Ties then favour neither the top of the table nor the column that it is sorted by."""
    odd = np.random.default_rng(0).bit_generator.random_raw(int(rows.shape[1])) | 1
    mixed = rows.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd
    return np.argsort((mixed ^ (mixed >> 29)) * odd[0], kind="stable")


def making_room(names: list[Any], plan: Plan) -> dict[Any, str]:
    """New names for those of the user's columns that a plan's own would hide."""
    renamed, own = {}, {name.lower() for name in plan.columns}
    for name in (name for name in names if str(name).strip().lower() in own):
        renamed[name] = f"original_{name}"
        while renamed[name] in names:
            renamed[name] = f"original_{renamed[name]}"
    return renamed

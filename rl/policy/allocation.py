"""A plan for a whole table: an action for each row, within a total cost."""

from collections.abc import Mapping
from itertools import compress
from math import fsum, isnan
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, described, suffixes
from rl.data.task import Task
from rl.data.words import listed
from rl.errors import InputError
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.knapsack import cheapest, within_total
from rl.ops.several_totals import within_totals
from rl.policy.budgets import one_budget
from rl.policy.families.base import Family, Outcomes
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
        costs = self.cost.reshape(len(self.cost), -1).T
        named = zip((f"expected_cost{each}" for each in suffixes(self.names)), costs, strict=True)
        return {"action": self.action, "expected_gain": self.gain, **dict(named)}

    @property
    def summary(self) -> str:
        gain = f"The model expects a gain of {self.gain.sum():,.6g} over the cheapest actions."
        if self.is_certain:
            return f"The plan costs {fsum(self.cost.tolist()):,.10g}. {gain}"
        total = self.cost.sum(axis=0)
        spent = described(total, self.names) if total.ndim else f"{total:,.6g}"
        return (
            f"The plan's expected cost is {spent}. Costs are random, so the total "
            f"is expected, not guaranteed, and the real one may be higher. {gain}"
        )


def check_can_plan(family: Family, rows: int, total: Any) -> Costs:
    """It returns the total as a number for each cost."""
    if not family.task.one_step:
        raise InputError(
            "allocate needs a policy for one decision per row, and this one's episodes have "
            "several steps. Use policy.start(budget) for those."
        )
    if family.task.cost_count > 1 or isinstance(total, Mapping):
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
    if isinstance(total, tuple):
        return _with_several_costs(family.task, rows, outcomes, total)
    prices, every = family.task.prices, np.arange(len(rows))
    reward, cost = outcomes.cautious[..., REWARD], outcomes.cautious[..., COST]
    if prices or family.task.max_cost == 0:
        cost = np.broadcast_to(prices or 0.0, reward.shape)
    first = cheapest(reward, cost)
    if (least := fsum(cost[every, first].tolist())) > total:
        raise InputError(
            f"The cheapest plan for these {len(rows):,} rows costs {least:,.10g}, which is more "
            f"than the total of {total:,.10g}. Raise the total, or leave some rows out."
        )
    action, order = np.empty(len(rows), int), _shuffled_by_content(rows)
    action[order] = within_total(reward[order], cost[order], total)
    predicted = outcomes.predicted[..., REWARD]
    gain = predicted[every, action] - predicted[every, first]
    known = bool(prices) or family.task.max_cost == 0
    return Plan(family.task.actions.decode(action), gain, cost[every, action], known)


def _with_several_costs(task: Task, rows: Array, outcomes: Outcomes, totals: Costs) -> Plan:
    values, every, order = outcomes.cautious, np.arange(len(rows)), _shuffled_by_content(rows)
    chosen, excess = within_totals(values[order], np.array(totals))
    if excess.any():
        raise InputError(
            f"No plan was found for these {len(rows):,} rows within {described(totals, task.costs)}"
            f". Raise the total for {listed(compress(task.costs, excess))}, or leave some rows out."
        )
    action, costs = chosen[np.argsort(order)], values[..., COSTS]
    in_all = costs @ (1 / np.maximum(np.abs(costs).mean(axis=(0, 1)), 1e-300))
    predicted = outcomes.predicted[..., REWARD]
    gain = predicted[every, action] - predicted[every, cheapest(predicted, in_all)]
    return Plan(task.actions.decode(action), gain, costs[every, action], False, task.costs)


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

"""A plan for a whole table: an action for each row, within a total cost."""

from math import fsum, isnan
from typing import Any, NamedTuple

import numpy as np

from rl.errors import InputError
from rl.ops.bellman import COST, REWARD
from rl.ops.knapsack import cheapest, within_total
from rl.policy.families.base import Family
from rl.types import Array

COLUMNS = "action", "expected_gain", "expected_cost"
MAX_PREDICTIONS = 2**27  # rows times actions, which take about 8 GB


class Plan(NamedTuple):
    action: Array
    gain: Array  # over the row's cheapest action
    cost: Array
    is_certain: bool  # the costs are known prices

    @property
    def columns(self) -> dict[str, Array]:
        return dict(zip(COLUMNS, self[:3], strict=True))

    @property
    def summary(self) -> str:
        gain = f"The model expects a gain of {self.gain.sum():,.6g} over the cheapest actions."
        if self.is_certain:
            return f"The plan costs {fsum(self.cost.tolist()):,.10g}. {gain}"
        return (
            f"The plan's expected cost is {self.cost.sum():,.6g}. Costs are random, so the total "
            f"is expected, not guaranteed, and the real one may be higher. {gain}"
        )


def check_can_plan(family: Family, rows: int, total: Any) -> float:
    """It returns the total as a number."""
    if not family.task.one_step:
        raise InputError(
            "allocate needs a policy for one decision per row, and this one's episodes have "
            "several steps. Use policy.start(budget) for those."
        )
    if not isinstance(total, int | float | np.number) or isnan(total):
        raise InputError(f"The total must be a number, not {total!r}.")
    if rows > (limit := MAX_PREDICTIONS // len(family.task.actions)):
        raise InputError(
            f"The table has {rows:,} rows, and a plan takes up to {limit:,}. Split it."
        )
    return float(total)


def plan_for(family: Family, rows: Array, total: float) -> Plan:
    if not (outcomes := family.outcomes(rows)):
        raise InputError("This policy has no model of each action's outcome. Use learner=uplift.")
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


def _shuffled_by_content(rows: Array) -> Array:
    """Ties then favour neither the top of the table nor the column that it is sorted by."""
    odd = np.random.default_rng(0).bit_generator.random_raw(int(rows.shape[1])) | 1
    mixed = rows.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd
    return np.argsort((mixed ^ (mixed >> 29)) * odd[0], kind="stable")


def making_room(names: list[Any]) -> dict[Any, str]:
    """New names for those of the user's columns that a plan's own would hide."""
    renamed = {}
    for name in (name for name in names if str(name).strip().lower() in COLUMNS):
        renamed[name] = f"original_{name}"
        while renamed[name] in names:
            renamed[name] = f"original_{renamed[name]}"
    return renamed

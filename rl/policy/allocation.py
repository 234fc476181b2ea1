"""A plan for a whole table: an action for each row, within a total cost."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from math import fsum, isnan
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, by_cost, described, shown_names
from rl.data.observations import Layout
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
    notes: tuple[str, ...] = ()

    @property
    def columns(self) -> dict[str, Array]:
        expected = {"expected_gain": self.gain, "expected_cost": self.cost}
        return {"action": self.action} | by_cost(expected, self.names)

    @property
    def summary(self) -> str:
        gain = f"The model expects a gain of {self.gain.sum():,.6g} over the cheapest actions."
        gain = " ".join([gain, *self.notes])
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
    if family.task.risk:
        raise InputError(
            "This policy's budget is about risk.limit, and not the cost itself, so it cannot plan "
            "within a total. Fit one without risk.limit."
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


def with_new_names(
    layout: Layout, column: Callable[[str], Array]
) -> tuple[Layout, tuple[str, ...]]:
    """A layout that takes the few names that the logs lacked, and a note for each such column."""
    parts, notes = list(layout.parts), []
    for i, part in enumerate(parts):
        if not part.labels:
            continue
        cells = column(name := str(part.path[0]))
        count = np.count_nonzero(new := replace(part, other=-1).coded(cells) < 0)
        # Where most are new, it is more likely the wrong column, and that stays an error.
        if part.other is None and part.fill is not None and count <= len(cells) / 2:
            parts[i] = replace(part, other=int(part.fill))
        if count and (other := parts[i].other) is not None:
            notes.append(
                f"In {count:,} of the rows '{name}' is a name that the logs seldom or never held, "
                f"such as '{cells[new.argmax()]}', and is planned as '{part.labels[other]}'."
            )
    return replace(layout, parts=tuple(parts)), tuple(notes)


def _allowed(family: Family, rows: int, mask: Any) -> Array:
    shape = rows, len(family.task.actions)
    if mask is None and family.task.mask_key is None:
        return np.ones(shape, bool)
    if np.shape(mask) != shape or not (allowed := np.array(mask, bool)).any(axis=1).all():
        raise InputError(
            f"A plan needs to know the allowed actions. Give allocate a mask of shape {shape}, "
            "with at least one true entry in each row."
        )
    return allowed


def plan_for(family: Family, rows: Array, total: Costs, mask: Any = None) -> Plan:
    allowed = _allowed(family, len(rows), mask)
    if not (outcomes := family.outcomes(rows)):
        raise InputError("This policy has no model of each action's outcome. Use learner=uplift.")
    task, values, every = family.task, outcomes.cautious.copy(), np.arange(len(rows))
    if known := bool(task.prices) or task.is_free:
        values[..., COSTS] = np.array(task.prices or [0.0])[:, None]
    costs, order = values[..., COSTS], _shuffled_by_content(rows)
    lowest = costs.min(axis=1, where=allowed[..., None], initial=np.inf)
    least = [fsum(each.tolist()) for each in lowest.T]
    if np.greater(least, total).any():
        least_text, total_text = (described(each, task.costs, 10, ",") for each in (least, total))
        short = listed(compress(shown_names(task.costs), np.greater(least, total)))
        raise InputError(
            f"The cheapest plan for these {len(rows):,} rows costs {least_text}, which is more "
            f"than the total of {total_text}. Raise the total{short and f' for {short}'}, or leave "
            "some rows out."
        )
    chosen, excess = within_totals(values[order], np.array(total), allowed[order])
    if excess.any():
        raise InputError(
            f"No plan was found for these {len(rows):,} rows within {described(total, task.costs)}"
            f". Raise the total for {listed(compress(task.costs, excess))}, or leave some rows out."
        )
    in_all = costs @ (1 / np.maximum(np.abs(costs).mean(axis=(0, 1)), 1e-300))
    in_all[~allowed] = np.inf
    action, predicted = chosen[np.argsort(order)], outcomes.predicted[..., REWARD]
    gain = predicted[every, action] - predicted[every, cheapest(values[..., REWARD], in_all)]
    return Plan(task.actions.decode(action), gain, costs[every, action], known, task.costs)


def _shuffled_by_content(rows: Array) -> Array:
    """Ties then favour neither the top of the table nor the column that it is sorted by."""
    odd = np.random.default_rng(0).bit_generator.random_raw(int(rows.shape[1])) | 1
    mixed = rows.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd
    among_equals = np.random.default_rng(0).permutation(len(rows))
    return np.lexsort((among_equals, (mixed ^ (mixed >> 29)) * odd[0]))


def making_room(names: list[Any], plan: Plan) -> dict[Any, str]:
    """New names for those of the user's columns that a plan's own would hide."""
    renamed, own = {}, {name.lower() for name in plan.columns}
    for name in (name for name in names if str(name).strip().lower() in own):
        renamed[name] = f"original_{name}"
        while renamed[name] in names:
            renamed[name] = f"original_{renamed[name]}"
    return renamed

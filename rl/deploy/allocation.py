"""A plan for a whole table: an action for each row, within a total cost."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from math import fsum, inf, isnan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, by_cost, described, shown_names
from rl.data.eligibility import Numbers, Place
from rl.data.extras import as_arguments, in_words
from rl.data.observations import Layout
from rl.data.summaries import PlanPoint
from rl.data.task import Task
from rl.data.words import listed
from rl.deploy.budgets import one_budget
from rl.errors import InputError
from rl.families.base import Family
from rl.families.outcomes import outcomes_of
from rl.families.user_code import needs_of
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.knapsack import cheapest
from rl.ops.several_totals import within_totals
from rl.types import Array

MAX_PREDICTIONS = 2**27  # rows times actions, which take about 8 GB


class Table(NamedTuple):
    """The rows to plan for."""

    rows: Array  # as the policy observes them
    allowed: Array  # this and the next are [actions], where all rows are alike
    prices: Array
    unit: Array | None  # numbered from 0, where the rows of each must get one action

    @classmethod
    def of(
        cls,
        task: Task,
        observed: Callable[[], Array],
        numbers: Numbers,
        place: Place,
        unit: Array | None,
    ) -> "Table":
        """Eligibility and prices are read first, in full precision, so that errors name rows."""
        allowed, prices = task.allowed_in(numbers, place), task.prices_in(numbers, place)
        if unit is not None and task.eligibility:
            stuck = _by_unit(unit, ~allowed).min(axis=1)[unit] > 0
            if stuck.any():
                raise InputError(
                    f"{place(int(stuck.argmax()))}: no action is allowed for all the rows with its "
                    f"'{task.unit_key}', and they must share one. Allow them one."
                )
        return cls(observed(), allowed, prices, unit)


def _by_unit(unit: Array, values: Array) -> Array:
    sums = np.zeros((unit.max() + 1, *values.shape[1:]))
    np.add.at(sums, unit, values)
    return sums


class Terms(NamedTuple):
    """What a plan is asked for."""

    total: Costs
    value: float | None  # of a unit of reward. The plan stops where an action costs more.
    pay_once: bool  # a unit's rows share the cost of one action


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


def check_can_plan(family: Family, rows: int, total: Any, value: Any, pay_once: bool) -> Terms:
    """Refuse what cannot be planned."""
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
    if total is None and value is None and not family.task.is_free:
        raise InputError("Give a total to spend, or the value of a unit of reward, or both.")
    if value is not None:
        check_value(value, family.task.cost_count)
    if pay_once and not family.task.unit_key:
        raise InputError("Paying once for each unit needs a policy that learned with env.unit_key.")
    if total is None:
        total = inf
    elif shown_names(family.task.costs) or isinstance(total, Mapping):
        total = one_budget(total, family.task.costs)
    elif not isinstance(total, int | float | np.number) or isnan(total):
        raise InputError(f"The total must be a number, not {total!r}.")
    if rows > (limit := MAX_PREDICTIONS // len(family.task.actions)):
        raise InputError(
            f"The table has {rows:,} rows, and a plan takes up to {limit:,}. Split it."
        )
    return Terms(as_costs(total), value, pay_once)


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


def plan_for(
    family: Family, curve: Sequence[PlanPoint], table: Table, terms: Terms, mask: Any = None
) -> Plan:
    """`curve` is what the logs showed that plans gain, if anything."""
    task, rows, every = family.task, table.rows, np.arange(len(table.rows))
    if not (allowed := _allowed(family, len(rows), mask) & table.allowed).any(axis=1).all():
        raise InputError("The mask allows some row none of the actions that its columns do.")
    if not (outcomes := outcomes_of(family, rows)):
        raise InputError("This policy has no model of each action's outcome. Use learner=uplift.")
    values, unit = outcomes.cautious.copy(), table.unit
    if known := task.is_priced or task.is_free:
        values[..., COST] = table.prices
    if unit is not None and terms.pay_once:
        values[..., COSTS] /= np.bincount(unit)[unit, None, None]
    costs = values[..., COSTS]
    in_all = costs @ (1 / np.maximum(np.abs(costs).mean(axis=(0, 1)), 1e-300))
    least = cheapest(values[..., REWARD], np.where(allowed, in_all, np.inf))
    is_shared = unit is not None and terms.pay_once and unit.max() + 1 < len(unit)
    # The curve is for rows that each pay in full.
    is_losing = bool(terms.value and not is_shared and loses_at(terms.value, curve))
    if is_losing:
        values[..., REWARD] = _rewards_of_thrift(values, allowed)
    elif terms.value:
        values[..., REWARD] -= values[..., COST] / terms.value
    choices = rows, values, allowed
    if unit is not None:
        choices = _by_unit(unit, rows), _by_unit(unit, values), _by_unit(unit, ~allowed) == 0
    action = _chosen(task, *choices, terms.total)[every if unit is None else unit]
    paid = costs[every, action].T
    is_close = np.greater(
        list(map(fsum, paid)), terms.total - 1e-13 * np.abs(np.nan_to_num(terms.total))
    )
    if (unit is not None or task.row_prices) and (is_close & (paid * 2**20 % 1).any(axis=1)).any():
        # Uneven amounts may pass the total when they are added up in another order.
        with suppress(InputError):
            within = as_costs(terms.total - 1e-12 * np.abs(terms.total))
            action = _chosen(task, *choices, within)[every if unit is None else unit]
    predicted, notes = outcomes.predicted[..., REWARD], _about_units(task, unit, terms)
    gain, spent = predicted[every, action] - predicted[every, least], costs[every, action]
    if is_losing:
        notes.append(
            f"At a value of {terms.value:g}, the logs show no spending to pay, so the plan takes "
            "the cheapest actions. To follow the model all the same, give only a total."
        )
    elif terms.value:
        profit = terms.value * gain.sum() - (spent - costs[every, least]).sum()
        notes.append(f"At a value of {terms.value:g}, that is a profit of {profit:,.6g}.")
    return Plan(task.actions.decode(action), gain, spent, known, task.costs, tuple(notes[::-1]))


def _rewards_of_thrift(values: Array, allowed: Array) -> Array:
    """Rewards under which no action is worth a higher cost, and equal costs keep their order."""
    reward = values[..., REWARD]
    cost = values[..., COST]
    extra = cost - cost.min(axis=1, where=allowed, initial=np.inf, keepdims=True)
    return np.where(extra > 0, reward.min() - 1 - np.ptp(reward) * len(reward) - extra, reward)


def _about_units(task: Task, unit: Array | None, terms: Terms) -> list[str]:
    if unit is None:
        missing = f"The table has no column '{task.unit_key}', so each row is planned on its own."
        return [missing] * bool(task.unit_key)
    if unit.max() + 1 == len(unit):
        return []
    paid = "once" if terms.pay_once else "on each of its rows; pay_once changes that"
    return [
        f"Each of the {unit.max() + 1:,} values of '{task.unit_key}' gets one action, paid {paid}."
    ]


def _chosen(task: Task, rows: Array, values: Array, allowed: Array, total: Costs) -> Array:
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
    return chosen[np.argsort(order)]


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

"""Under a limit on each episode, the cost so far joins the observation as one more number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from rl.data.observations import Layout, Part
from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.families.base import Family
from rl.families.wrappers import all_offering
from rl.types import Array

# Both were set by hand, to bound the size of a table.
MAX_EXACT_LEVELS = 65
ROUNDED_LEVELS = 33
TOTAL = Part("numbers", (), ("cost so far",))


@runtime_checkable
class ReadsTotal(Protocol):
    """A family that acts on `Situation.total`."""

    @property
    def levels(self) -> "Levels":
        """The totals that it tells apart."""


def reads_total(family: Family) -> bool:
    """Whether the family must be told what each episode has cost so far."""
    return bool(all_offering(family, ReadsTotal))


def with_total(layout: Layout, rows: Array, total: Array) -> Array:
    """Rows of `layout_with_total`, as precise as the total is."""
    return np.insert(rows.astype(total.dtype), layout.measured, total, axis=1)


def layout_with_total(layout: Layout) -> Layout:
    """The layout with one more number, after its other measured columns."""
    return layout.with_numbers(TOTAL)


def task_with_total(task: Task, risk: Risk) -> Task:
    """The task that a learner sees: the cost is derived, and the total so far is observed."""
    if risk.limit is None:
        return task
    return replace(task.under(risk), layout=layout_with_total(task.layout))


def totals_before(batch: Transitions) -> Array:
    """What each row's episode had cost before that step."""
    total = np.zeros(batch.cost.shape)
    order = np.argsort(batch.step, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(batch.step))[:-1])[1:]:
        total[rows] = total[rows - 1] + batch.cost[rows - 1]
    return total


def check_never_negative(cost: Array) -> None:
    """Refuse steps' costs under which a total could fall."""
    if cost.min() < 0:
        raise InputError(
            f"A step cost {cost.min():g}. With risk.limit no cost may be negative, since an "
            "episode could then come back under the limit. Count such a gain as reward instead."
        )


def under_limit(task: Task, batch: Transitions) -> Transitions:
    """The steps with the cost that `task.risk` derives, if there is one."""
    if not (risk := task.risk):
        return batch
    check_never_negative(batch.cost)
    before = totals_before(batch)
    task = replace(task, propensities=batch.task.propensities, adjustment=batch.task.adjustment)
    cost = risk.of(before + batch.cost) - risk.of(before)
    bills = None if batch.outcome_costs is None else risk.of(batch.outcome_costs)
    return replace(batch, task=task, cost=cost, outcome_costs=bills)


@dataclass(frozen=True)
class Levels:
    """The totals that a policy tells apart. One more level stands for all that pass the limit."""

    risk: Risk
    totals: Array

    @classmethod
    def of(cls, risk: Risk, step_costs: Array) -> "Levels":
        """Every total that these costs can add up to or, if those are many, evenly spaced ones."""
        steps = np.unique(np.append(step_costs, 0.0))
        totals = np.zeros(1)
        steps = steps[steps <= risk.threshold]
        while len(steps) <= MAX_EXACT_LEVELS >= len(totals):
            sums = np.unique(totals[:, None] + steps)
            sums = sums[sums <= risk.threshold]
            sums = sums[np.diff(sums, prepend=-np.inf) > 1e-6 * risk.threshold]
            if len(sums) == len(totals):
                return cls(risk, totals)
            totals = sums
        return cls(risk, np.linspace(0, risk.limit or 0, ROUNDED_LEVELS))

    @property
    def passed(self) -> int:
        """The level of the totals that are past the limit."""
        return len(self.totals)

    def position(self, total: Array) -> Array:
        """The level of each total, or a fraction between two."""
        within = np.interp(total, self.totals, np.arange(self.passed)).round(4)
        return np.where(total > self.risk.threshold, self.passed, within)

    @cached_property
    def inputs(self) -> Array:
        """What a learner sees of each level. The root spreads out those just below the limit."""
        room = 1 - self.totals / (self.risk.limit or 1)
        return np.append(room.clip(0) ** 0.5, -1).astype(np.float32)

    def observed(self, layout: Layout, rows: Array, total: Array) -> Array:
        """[n, width + 1]: rows of a plain layout, with what a learner sees of their totals, [n]."""
        level = self.position(total).round().astype(int)
        return with_total(layout, rows, self.inputs[level])

    def after(self, level: Array, cost: Array) -> tuple[Array, Array]:
        """The position that a step leads to, and its derived cost."""
        total = np.append(self.totals, np.inf)[level] + cost
        beyond = cost * (self.risk.measure == "excess")
        return self.position(total), np.where(level == self.passed, beyond, self.risk.of(total))

"""Planning a table in passes: predict each block, share the totals, and then choose in each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from math import fsum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, by_cost, described, shown_names
from rl.data.summaries import PlanPoint
from rl.data.task import Task
from rl.data.words import listed
from rl.deploy.plans.blocks import Block, NewNames
from rl.deploy.plans.choices import Choices, choices_in, follows_thrift
from rl.deploy.plans.sharing import Shares
from rl.deploy.plans.terms import Terms
from rl.errors import InputError
from rl.families.base import Family
from rl.logs.formats.blocks import block_rows
from rl.ops.bellman import COST
from rl.ops.group_totals import within_group_totals
from rl.ops.several_totals import within_totals
from rl.types import Array

MAX_PREDICTIONS = 2**27  # rows times actions in one block, which take about 8 GB
LONG_SUM = 200  # amounts. With fewer, to leave one out for the sake of rounding would lose much.
ROUNDING = 1e-12  # of a total, which uneven amounts may pass when added up in another order


class Plan(NamedTuple):
    """That of one block."""

    action: Array
    gain: Array  # over the row's cheapest action
    cost: Array
    names: tuple[str, ...]  # of the costs

    @property
    def columns(self) -> dict[str, Array]:
        expected = {"expected_gain": self.gain, "expected_cost": self.cost}
        return {"action": self.action} | by_cost(expected, self.names)


def rows_in_a_block(task: Task, has_units: bool) -> int:
    """Several costs are traded over the whole table, and a unit's rows may lie anywhere in it."""
    if has_units or task.cost_count > 1:
        return MAX_PREDICTIONS // len(task.actions)
    return block_rows(max(task.layout.width, len(task.actions)))


def making_room(names: list[Any], task: Task) -> dict[Any, str]:
    """New names for those of the user's columns that a plan's own would hide."""
    nothing = np.zeros((1, task.cost_count))
    own = {name.lower() for name in Plan(nothing, nothing, nothing, task.costs).columns}
    renamed = {}
    for name in (name for name in names if str(name).strip().lower() in own):
        renamed[name] = f"original_{name}"
        while renamed[name] in names:
            renamed[name] = f"original_{renamed[name]}"
    return renamed


class _Store:
    """The blocks' choices. All but the first wait in temporary files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._first: list[Choices] = []
        self.count = 0

    def add(self, choices: Choices) -> None:
        if self.count:
            np.savez(self._folder / f"{self.count}.npz", *choices)
        else:
            self._first.append(choices)
        self.count += 1

    def blocks(self) -> Iterator[Choices]:
        yield from self._first
        for number in range(1, self.count):
            with np.load(self._folder / f"{number}.npz") as file:
                yield Choices(*file.values())


class Planning:
    """One table's plan. `curve` is what the logs showed that plans gain, if anything."""

    def __init__(self, family: Family, curve: Sequence[PlanPoint], terms: Terms) -> None:
        self._family, self._task, self._curve, self._terms = family, family.task, curve, terms
        self.rows = 0
        self.counts = Counter[Any]()  # of the rows that get each action
        self.notes: list[str] = []  # on the table, which its user should hear of
        self._units = 0
        self._has_units = False
        self._least_by_group: Array = np.zeros(0)
        self._least: list[list[float]] = []  # for each block, of each cost
        self._spent: list[list[float]] = []  # likewise
        self._gain = 0.0
        self._is_uneven = False  # whether some cost is no short binary fraction

    @property
    def is_certain(self) -> bool:
        """Whether the costs are known prices."""
        return self._task.is_priced or self._task.is_free

    def plans(self, blocks: Iterable[Block], mask: Any = None) -> Iterator[Plan]:
        """Each block's plan, once all have been read. `mask` is for the whole table."""
        with TemporaryDirectory(prefix="budgeted-rl-") as folder:
            store, new_names = _Store(Path(folder)), NewNames()
            for block in blocks:
                own = None if mask is None else mask[self.rows : self.rows + len(block)]
                store.add(self._read(block, own))
                new_names.count(block)
            self.notes += new_names.notes(self.rows)
            self._check_can_be_met()
            for choices, action in self._chosen(store):
                every, action = np.arange(len(choices.unit)), action[choices.unit]
                gain, cost = choices.gains[every, action], choices.costs[every, action]
                self._spent.append([fsum(each.tolist()) for each in cost.T])
                self._gain += gain.sum()
                self.counts.update(self._task.actions.tally(np.bincount(action)))
                yield Plan(self._task.actions.decode(action), gain, cost, self._task.costs)

    def _read(self, block: Block, mask: Any) -> Choices:
        if len(block) > (limit := MAX_PREDICTIONS // len(self._task.actions)):
            raise InputError(
                f"With units or several costs, a plan takes up to {limit:,} rows. Split the table."
            )
        choices = choices_in(self._family, self._curve, block, self._terms, mask)
        self.rows += len(block)
        self._units += len(choices.values)
        self._has_units = bool(self._task.unit_key and block.has(self._task.unit_key))
        self._least.append([fsum(each.tolist()) for each in choices.least.T])
        by_group: Array = np.bincount(choices.group, choices.least[:, 0], len(self._least_by_group))
        by_group[: len(self._least_by_group)] += self._least_by_group
        self._least_by_group = by_group
        self._is_uneven |= bool(np.modf(choices.costs * 2**20)[0].any())
        return choices

    def _check_can_be_met(self) -> None:
        names, total = self._task.costs, self._terms.total
        if self._terms.groups:
            self._terms.groups.check_can_be_met(self._least_by_group * (1 - ROUNDING))
        if (is_short := np.greater(least := _sums(self._least), total)).any():
            least_text, total_text = (described(each, names, 10, ",") for each in (least, total))
            short = listed(compress(shown_names(names), is_short))
            raise InputError(
                f"The cheapest plan for these {self._units:,} rows costs {least_text}, which is "
                f"more than the total of {total_text}. Raise the total{short and f' for {short}'}, "
                "or leave some rows out."
            )

    def _chosen(self, store: _Store) -> Iterator[tuple[Choices, Array]]:
        """Each block, with the action of each of its units."""
        groups, total = self._terms.groups, self._terms.total
        if store.count == 1:
            (choices,) = store.blocks()
            yield choices, self._alone(choices, groups.totals if groups else None, total)
            return
        totals = np.append(groups.totals if groups else np.inf, total)
        least = np.append(self._least_by_group, _sums(self._least))
        shares = Shares(store.blocks, totals, least, ROUNDING * self._is_uneven)
        for number, choices in enumerate(store.blocks(), 1):
            allowance = shares.allowance(choices, is_last=number == store.count)
            action = _solved(choices, allowance[:-1] if groups else None, (allowance[-1],))[0]
            shares.spend(choices, choices.values[np.arange(len(action)), action, COST])
            yield choices, action

    def _alone(self, choices: Choices, of_groups: Array | None, total: Costs) -> Array:
        """The actions for a table of one block."""
        action, excess = _solved(choices, of_groups, total)
        if excess.any():
            raise InputError(
                f"No plan was found for these {self._units:,} rows within "
                f"{described(total, self._task.costs)}. Raise the total for "
                f"{listed(compress(self._task.costs, excess))}, or leave some rows out."
            )
        # Whoever checks a sum of unlike amounts adds them in another order, so it needs room.
        differs_by_row = self._has_units or bool(self._task.row_prices)
        paid = choices.costs[np.arange(len(choices.unit)), action[choices.unit]]
        paid = paid[paid != 0]
        is_mixed = self._task.is_priced and len(paid) >= LONG_SUM and len(np.unique(paid)) > 1
        if not (self._is_uneven and (differs_by_row or is_mixed)):
            return action
        if of_groups is not None and differs_by_row:
            of_groups = _less_rounding(of_groups)
        safer, excess = _solved(choices, of_groups, as_costs(_less_rounding(np.array(total))))
        return action if excess.any() else safer

    @property
    def summary(self) -> str:
        """For a plan that is complete."""
        gain = f"The model expects a gain of {self._gain:,.6g} over the cheapest actions."
        rest = " ".join([gain, *self._about_the_value(), *self._about_units(), *self.notes])
        spent = _sums(self._spent)
        if self.is_certain:
            return f"The plan costs {fsum(spent):,.10g}. {rest}"
        return (
            f"The plan's expected cost is {described(spent, self._task.costs, separator=',')}. "
            "Costs are random, so the total is expected, not guaranteed, and the real one may be "
            f"higher. {rest}"
        )

    def _about_the_value(self) -> list[str]:
        if not (value := self._terms.value):
            return []
        if follows_thrift(self._terms, self._curve, self._units < self.rows):
            return [
                f"At a value of {value:g}, the logs show no spending to pay, so the plan takes "
                "the cheapest actions. To follow the model all the same, give only a total."
            ]
        profit = value * self._gain - (_sums(self._spent)[0] - _sums(self._least)[0])
        return [f"At a value of {value:g}, that is a profit of {profit:,.6g}."]

    def _about_units(self) -> list[str]:
        if not (key := self._task.unit_key):
            return []
        if not self._has_units:
            return [f"The table has no column '{key}', so each row is planned on its own."]
        if self._units == self.rows:
            return []
        paid = "once" if self._terms.pay_once else "on each of its rows; pay_once changes that"
        return [f"Each of the {self._units:,} values of '{key}' gets one action, paid {paid}."]


def _solved(choices: Choices, of_groups: Array | None, total: Costs) -> tuple[Array, Array]:
    """Each unit's action, and by how much they pass each total if no plan was found within it."""
    order, excess = choices.order, np.zeros(len(total))
    if of_groups is None:
        chosen, excess = within_totals(
            choices.values[order], np.array(total), choices.allowed[order]
        )
    else:
        reward, cost = (each[order] for each in choices.masked)
        chosen = within_group_totals(reward, cost, choices.group[order], of_groups, total[0])
    action = np.empty_like(chosen)
    action[order] = chosen
    return action, excess


def _sums(by_block: list[list[float]]) -> list[float]:
    return [fsum(each) for each in zip(*by_block, strict=True)]


def _less_rounding(totals: Array) -> Array:
    return np.asarray(totals - ROUNDING * np.abs(np.nan_to_num(totals)))

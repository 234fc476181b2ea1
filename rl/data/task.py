"""What learners and saved policies know about a task."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from rl.data.actions import Actions
from rl.data.costs import Costs, as_costs, one_for_each, shown_names
from rl.data.eligibility import Numbers, Place, allowed_by
from rl.data.observations import Layout
from rl.data.prices import PER_UNIT, prices_by
from rl.data.risk import Risk
from rl.types import Array

NO_COLUMNS = Layout(())


def by_number(row: int) -> str:
    return f"Observation {row + 1}"


@dataclass(frozen=True)
class Task:
    stored_as = "task"  # see rl/data/migrations.py

    layout: Layout
    actions: Actions
    horizon: int | None  # None where only the environment knows when an episode ends
    continuing: bool = False  # the horizon only cuts an endless task, so time is no feature
    max_cost: Costs | None = None  # the most that one episode can cost, where that is known
    all_or_nothing: bool = False  # an episode costs either 0 or `max_cost`
    mask_key: str | None = None  # where the environment lists the allowed actions, if it does
    feature_function: str | None = None  # the user's function that makes the observations
    logged: bool = False  # there is no simulator, so only what the data tried can be trusted
    has_goals: bool = False  # the environment can say what another goal would have paid
    prices: tuple[float, ...] = ()  # each action's cost, where that is known beforehand
    propensities: Literal["logged", "randomised"] | None = None  # how logs know their probabilities
    costs: tuple[str, ...] = ()  # their names, if they were given any
    risk: Risk | None = None  # with a limit, the cost that a budget bounds is derived from it

    # The rest are for tables. Eligibility and prices by row are columns of the observation.
    eligibility: tuple[str, ...] = ()  # for each action, the column that allows it, or ""
    row_prices: tuple[float | str, ...] = ()  # in place of `prices`, if any is a column
    is_dose: bool = False  # the actions are levels of an amount, and a column's price is per unit
    adjustment: Layout = NO_COLUMNS  # what the estimates may use, and a policy may not
    unit_key: str | None = None  # a plan gives one action to all rows that share its value
    weight_key: str | None = None
    outcome_keys: tuple[str, ...] = ()  # each action's column, where all outcomes are known
    outcome_cost_keys: tuple[str, ...] = ()  # likewise for their costs
    score_keys: tuple[str, ...] = ()  # each action's input with the user's predicted gain, or ""
    suspects: tuple[str, ...] = ()  # the inputs that may be known only after the decision

    def with_costs(self, names: tuple[str, ...], max_cost: Any) -> "Task":
        """The task with the settings `env.costs` and `env.max_cost`."""
        maxima = None if max_cost is None else one_for_each(max_cost, names, "env.max_cost")
        return replace(self, costs=names, max_cost=maxima)

    def under(self, risk: Risk) -> "Task":
        """The task whose cost is the one that `risk` derives, if that sets a limit."""
        if risk.limit is None:
            return self
        binary = risk.measure == "chance"
        most = (1.0,) if binary else self.max_cost and as_costs(risk.of(np.array(self.max_cost)))
        prices = tuple(risk.of(np.array(self.prices)).tolist()) if self.one_step else ()
        derived = replace(self, risk=risk, max_cost=most, all_or_nothing=binary)
        return replace(derived, prices=prices, row_prices=())

    @property
    def cost_count(self) -> int:
        return max(1, len(self.costs))

    @property
    def cost_names(self) -> tuple[str, ...]:
        return shown_names(self.costs) or ("cost",)

    @property
    def maxima(self) -> Array:
        """The most that an episode can have of each cost, or NaN where that is not known."""
        return np.array(self.max_cost or [np.nan] * self.cost_count)

    @property
    def is_free(self) -> bool:
        """Whether no episode can have a cost."""
        return not self.maxima.any()

    @property
    def price_list(self) -> dict[str, Any]:
        """The setting `env.prices` that it was given. A limit's derived prices are not that."""
        given = () if self.risk else self.prices or self.row_prices
        if self.is_dose and given:
            largest = np.abs(amounts := np.array(self.actions.values)).argmax()
            each = self.prices and float(self.prices[largest] / (amounts[largest] or 1))
            return {PER_UNIT: each if self.prices else given[0]}
        return {self.actions.label(action): price for action, price in enumerate(given)}

    @property
    def is_priced(self) -> bool:
        return bool(self.prices or self.row_prices)

    @property
    def least_price(self) -> float | None:
        """The least that is known to be enough for every row: a fixed price that all may pay."""
        prices, columns = (
            self.prices or self.row_prices,
            self.eligibility or [""] * len(self.actions),
        )
        if self.is_dose and self.row_prices:
            prices = tuple(
                p if x else 0.0 for p, x in zip(prices, self.actions.values, strict=True)
            )
        fixed = (p for p, column in zip(prices, columns, strict=False) if not column)
        return min((price for price in fixed if not isinstance(price, str)), default=None)

    def prices_in(self, table: Array | Numbers, place: Place = by_number) -> Array:
        """The prices in observation rows or a table's columns: [rows, actions] or [actions]."""
        if not self.row_prices:
            return np.array(self.prices or [0.0] * len(self.actions))
        each = prices_by(self.row_prices, self._numbers(table), place)
        return each * np.array(self.actions.values) if self.is_dose else each

    def scores_in(self, rows: Array) -> Array:
        """[rows, actions]: the user's predicted gains. An action with no column gains nothing."""
        nothing = np.zeros(len(rows))
        return np.column_stack(
            [self.layout.column(rows, key) if key else nothing for key in self.score_keys]
        )

    def allowed_in(self, table: Array | Numbers, place: Place = by_number) -> Array:
        """Likewise, which actions the columns of eligibility allow."""
        if not self.eligibility:
            return np.ones(len(self.actions), bool)
        return allowed_by(self.eligibility, self._numbers(table), place)

    def _numbers(self, table: Array | Numbers) -> Numbers:
        return table if callable(table) else partial(self.layout.column, table)

    @property
    def one_step(self) -> bool:
        return self.horizon == 1 and not self.continuing

    @property
    def has_one_choice(self) -> bool:
        """Whether an episode is a single choice among discrete actions."""
        return self.one_step and not self.actions.continuous

    def difference(self, other: "Task") -> str | None:
        """What keeps a policy for one of the two from running in the other."""
        mine, theirs = (
            {
                "observations": task.layout,
                "actions": replace(task.actions, names=()),
                "costs": task.cost_names,
                "horizon": task.horizon if self.horizon and other.horizon else None,
            }
            for task in (self, other)
        )
        return next((part for part in mine if mine[part] != theirs[part]), None)

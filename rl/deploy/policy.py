"""A finished policy, as other programs use it."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rl.data.columns import named_columns, numbers_in
from rl.data.copies import copied
from rl.data.costs import Costs
from rl.data.sums import ends_in_sums
from rl.data.words import folded
from rl.deploy.actor import Actor
from rl.deploy.allocation import Table, check_can_plan, making_room, plan_for, with_new_names
from rl.deploy.budgets import Budget
from rl.deploy.dial import Dial
from rl.errors import InputError
from rl.families.rules.family import needs_rule
from rl.families.user_code import code_name, needs_of, with_code
from rl.models.autoencoder import Autoencoder
from rl.rollouts.players import Player, with_knobs
from rl.types import Array

if TYPE_CHECKING:
    import pandas as pd

    from rl.deploy.ledger.ledger import Ledger


@dataclass(frozen=True)
class Policy(Dial):
    """One policy for all budgets. It never changes, so threads can share it."""

    feature_function: Callable[[Any], ArrayLike] | None = field(default=None, repr=False)
    autoencoder: Autoencoder | None = field(default=None, repr=False)

    @property
    def needs(self) -> tuple[str, ...]:
        """Which of "info" and "env" its actors must be given, since it plays a rule that does."""
        return needs_of(self.family)

    def start(self, budget: Budget | None = None, seed: int | None = None) -> Actor:
        """Begin one episode or, given an array of budgets, that many episodes in step.

        With several costs, the budget is a dict with a number or an array for each. A task
        with no cost needs none.
        """
        if budget is None and any(any(m.cost) for m in self.certificate.settings):
            raise InputError("A budget is a number, and this policy has a cost, so give it one.")
        budget = 0.0 if budget is None else budget
        return Actor(
            self, budget, np.random.default_rng(seed), self.feature_function, self.autoencoder
        )

    def allocate(
        self,
        table: Any,
        total: Budget | None = None,
        mask: ArrayLike | None = None,
        *,
        value: float | None = None,
        pay_once: bool = False,
    ) -> "pd.DataFrame":
        """A plan for one decision per row, which spends at most `total` on the whole table.

        It is the table with the columns `action`, `expected_gain` and `expected_cost` added.
        `mask` marks the allowed actions of each row, for a task that restricts them. With the
        `value` of a unit of reward, the plan stops where an action costs more than it gains. With
        `pay_once`, the rows of a unit share the cost of their one action.
        """
        import pandas as pd  # acting needs no pandas, which is slow to import

        if isinstance(table, str | os.PathLike):
            raise InputError("allocate takes a DataFrame. For a file, use brl allocate.")
        frame = pd.DataFrame(table)
        task = self.family.task
        layout = task.layout
        terms = check_can_plan(self.family, len(frame), total, value, pay_once)
        if not len(frame):
            raise InputError("The table has no rows.")
        named = layout.names and not isinstance(table, np.ndarray)
        numbers = (
            c.to_numpy(float, na_value=np.nan) for _, c in frame.items() if c.dtype.kind in "iuf"
        )
        sums = ends_in_sums([frame.index[-1], *frame.iloc[-1]], numbers)
        rows = frame.iloc[: len(frame) - sums]
        notes = tuple[str, ...]()
        observations = rows if named else rows.to_numpy()
        if self.feature_function:
            observations = [copied(self.feature_function(copied(row))) for row in observations]
        if layout.names:
            columns = named_columns(observations, layout.names, len(rows))
            layout, notes = with_new_names(layout, columns.__getitem__)
        if sums:
            notes += ("The last row is a Total of the others, and gets no action.",)

        def numbers_of(name: str) -> Array:
            (cells,) = named_columns(columns, [name], len(rows)).values()
            return numbers_in(cells, f"Column '{name}'", None, None)

        observed = partial(layout.flatten, observations, len(rows))
        unit = _units_in(rows, task.unit_key)
        read = Table.of(task, observed, numbers_of, lambda i: f"Row {rows.index[i]}", unit)
        allowed = None if mask is None else task.actions.allowed_by(mask)
        plan = plan_for(self.family, self.certificate.plans, read, terms, allowed)
        plan = plan._replace(notes=(*plan.notes, *notes))
        if notes or not plan.is_certain:
            logging.getLogger("rl").warning("%s", plan.summary)
        added = pd.DataFrame(plan.columns).reindex(range(len(frame)))
        planned = frame.rename(columns=making_room(list(frame), plan))
        planned = planned.assign(**{name: each.array for name, each in added.items()})
        planned.attrs["summary"] = plan.summary
        return planned

    def ledger(
        self,
        store: Any,
        total: Budget | None = None,
        episodes: int | None = None,
        *,
        until: Any = None,
        hard: bool | None = None,
        risk: float | None = None,
        explore: float = 0.0,
        free_action: Any = None,
        name: str = "default",
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> "Ledger":
        """Make or reopen a ledger, which keeps `total` over so many `episodes`, or `until` a time.

        `store` is a path, or a PostgreSQL URL. docs/ledger.md has the other arguments.
        """
        from rl.deploy.ledger.ledger import Ledger  # SQLAlchemy is slow to import

        terms = {"total": total, "episodes": episodes, "until": until, "hard": hard, "risk": risk}
        return Ledger(self, store, name, terms, explore, free_action, seed, clock)

    def with_rule(self, rule: Any) -> "Policy":
        """The policy with the code of any rule that it plays. It refuses another rule."""
        name = code_name(self.family)
        if not name:
            return self
        if rule is None:
            raise InputError(needs_rule(name))
        return replace(self, family=with_code(self.family, rule))

    def restore(self, state: str) -> Actor:
        """The actor whose `save()` gave this text, ready for its next step."""
        return Actor.restored(self, state, self.feature_function, self.autoencoder)


def _units_in(frame: "pd.DataFrame", key: str | None) -> Array | None:
    """Each row's unit, if the table has that column. An empty cell is a unit of its own."""
    import pandas as pd

    if not key or folded(key) not in map(folded, (*frame, *frame.index.names)):
        return None
    (cells,) = named_columns(frame, [key], len(frame)).values()
    codes = pd.factorize(pd.Series(cells).replace("", None), sort=False)[0]
    return np.unique(np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def on_dial(policy: Policy, budget: Costs, episodes: int, rng: np.random.Generator) -> Player:
    """A player of so many episodes, each under a setting that is drawn for this budget."""
    budgets = np.tile(budget, (episodes, 1))
    return with_knobs(policy.family, policy.knobs_for(budgets, rng), rng)

"""A finished policy, as other programs use it."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rl.data.costs import Costs
from rl.data.urls import is_url
from rl.deploy.actor import Actor
from rl.deploy.budgets import Budget
from rl.deploy.dial import Dial
from rl.deploy.plans.groups import Groups
from rl.deploy.plans.terms import Terms
from rl.errors import InputError
from rl.families.rules.family import needs_rule
from rl.families.user_code import code_name, needs_of, with_code
from rl.models.autoencoder import Autoencoder
from rl.rollouts.players import Player, with_knobs

if TYPE_CHECKING:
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
        by: str | None = None,
        per_group: float | Mapping[Any, float] | None = None,
        query: str | None = None,
    ) -> Any:
        """A plan for one decision per row, which spends at most `total` on the whole table.

        It is the same kind of table, with the columns `action`, `expected_gain` and
        `expected_cost` added. A path, or a database's URL with a `query`, gives a DataFrame.
        `mask` marks the allowed actions of each row, for a task that restricts them. With the
        `value` of a unit of reward, the plan stops where an action costs more than it gains. With
        `pay_once`, the rows of a unit share the cost of their one action. Each group that the
        column `by` names spends at most `per_group`, which is one number or a dict by group.
        """
        # Acting needs none of these, and they are slow to import.
        import pandas as pd
        import pyarrow as pa

        from rl.deploy.plans.planning import Planning
        from rl.deploy.plans.tables import StoredTable, planned_frame
        from rl.logs.source import logs_from

        task = self.family.task
        terms = Terms.of(self.family, total, value, pay_once, Groups.of(by, per_group))
        planning = Planning(self.family, self.certificate.plans, terms)
        allowed = None if mask is None else task.actions.allowed_by(mask)
        if query is not None and not is_url(table):
            raise InputError("A query needs a database's URL in place of the table.")
        if isinstance(table, str | os.PathLike) or is_url(table):
            stored = StoredTable(logs_from(table, query, "query"), task)
            whole = pa.concat_tables(stored.planned(planning, allowed))
            planned = whole.to_pandas(integer_object_nulls=True)  # floats would round long ids
            planning.notes += stored.warnings
        else:
            planned = planned_frame(table, task, planning, allowed, self.feature_function)
        if planning.notes or not planning.is_certain:
            logging.getLogger("rl").warning("%s", planning.summary)
        if isinstance(planned, pd.DataFrame):
            planned.attrs["summary"] = planning.summary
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


def on_dial(policy: Policy, budget: Costs, episodes: int, rng: np.random.Generator) -> Player:
    """A player of so many episodes, each under a setting that is drawn for this budget."""
    budgets = np.tile(budget, (episodes, 1))
    return with_knobs(policy.family, policy.knobs_for(budgets, rng), rng)

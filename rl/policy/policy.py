"""A finished policy, as other programs use it."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rl.data.costs import Costs
from rl.errors import InputError
from rl.nets.autoencoder import Autoencoder
from rl.policy.actor import Actor
from rl.policy.allocation import check_can_plan, making_room, plan_for
from rl.policy.budgets import Budget
from rl.policy.dial import Dial
from rl.policy.players import Player, with_knobs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Policy(Dial):
    """One policy for all budgets. It never changes, so threads can share it."""

    feature_function: Callable[[Any], ArrayLike] | None = field(default=None, repr=False)
    autoencoder: Autoencoder | None = field(default=None, repr=False)

    def start(self, budget: Budget, seed: int | None = None) -> Actor:
        """Begin one episode or, given an array of budgets, that many episodes in step.

        With several costs, the budget is a dict with a number or an array for each.
        """
        return Actor(
            self, budget, np.random.default_rng(seed), self.feature_function, self.autoencoder
        )

    def allocate(self, table: Any, total: Budget) -> "pd.DataFrame":
        """A plan for one decision per row, which spends at most `total` on the whole table.

        It is the table with the columns `action`, `expected_gain` and `expected_cost` added.
        """
        import pandas as pd  # acting needs no pandas, which is slow to import

        if isinstance(table, str | os.PathLike):
            raise InputError("allocate takes a DataFrame. For a file, use brl allocate.")
        frame, layout = pd.DataFrame(table), self.family.task.layout
        totals = check_can_plan(self.family, len(frame), total)
        if not len(frame):
            raise InputError("The table has no rows.")
        named = layout.names and not isinstance(table, np.ndarray)
        observations = frame if named else frame.to_numpy()
        if self.feature_function:
            observations = [self.feature_function(row) for row in observations]
        plan = plan_for(self.family, layout.flatten(observations, len(frame)), totals)
        if not plan.is_certain:
            logging.getLogger("rl").warning("%s", plan.summary)
        planned = frame.rename(columns=making_room(list(frame), plan)).assign(**plan.columns)
        planned.attrs["summary"] = plan.summary
        return planned

    def restore(self, state: str) -> Actor:
        """The actor whose `save()` gave this text, ready for its next step."""
        return Actor.restored(self, state, self.feature_function, self.autoencoder)


def on_dial(policy: Policy, budget: Costs, episodes: int, rng: np.random.Generator) -> Player:
    budgets = np.tile(budget, (episodes, 1))
    return with_knobs(policy.family, policy.knobs_for(budgets, rng), rng)

"""The policies that `uplift` learns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.families.base import ByMultiplier, Family, Situation
from rl.families.outcomes import Outcomes
from rl.models.tabular.models import OutcomeModels
from rl.ops.knapsack import chooser
from rl.types import Array

PLAN = "plan"


@dataclass(frozen=True)
class UpliftFamily(ByMultiplier, Family):
    """Setting k takes the action of greatest reward - multipliers[k] @ costs.

    Where the logs hardly try an action, it counts as earning the least and costing the most.
    """

    kind = "uplift"
    predicts_cost = False  # its episodes have one step, so there is nothing left to plan

    models: OutcomeModels
    multipliers: Array
    of_all_rows: OutcomeModels | None = None  # for plans. The certificate is about `models`.
    cross_fitted: bool = False  # `models` themselves have learned from all rows

    def label(self, setting: int) -> str:
        return "the cheapest action" if self.takes_cheapest(setting) else super().label(setting)

    def takes_cheapest(self, setting: int) -> bool:
        """Whether the setting's multipliers are all prohibitive."""
        return bool((self.multipliers[setting] >= self.prohibitive).all())

    @cached_property
    def prohibitive(self) -> Array:
        """The multipliers at which no reward makes up for a higher cost."""
        gaps = (np.diff(np.unique(each.limits)) for each in self.models.costs)
        least = np.array([min(each, default=1) for each in gaps])
        least = least * (1e-9 if self.task.row_prices else 1)  # a row's prices may lie close
        return 1e3 * (np.ptp(self.models.rewards.limits) or 1) / least

    @property
    def plans_from_all_rows(self) -> bool:
        """Whether `outcomes` come from models of the whole log."""
        return self.cross_fitted or self.of_all_rows is not None

    @property
    def has_seen_all_rows(self) -> bool:
        """Whether `act` goes by such models too."""
        return self.cross_fitted

    def outcomes(self, rows: Array) -> Outcomes:
        """The predictions for rows, [n, width], of the models that have seen the most."""
        return Outcomes(*(self.of_all_rows or self.models).outcomes(self.task, rows))

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        _, cautious = self.models.outcomes(self.task, now.rows)
        return chooser(cautious, now.allowed)(self.multipliers[knob]), knob

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        _, cautious = self.models.outcomes(self.task, now.rows)
        return np.array(list(map(chooser(cautious, now.allowed), self.multipliers[list(settings)])))

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the predicted outcome of each episode's action."""
        if not self.task.one_step:  # it knows nothing of the later steps
            return np.full((len(knob), 1 + self.task.cost_count), np.nan)
        predicted, cautious = self.models.outcomes(self.task, now.rows)
        action = chooser(cautious, now.allowed)(self.multipliers[knob])
        return predicted[np.arange(len(knob)), action]

    def description(self) -> dict[str, Any]:
        more = {PLAN: self.of_all_rows.description()} if self.of_all_rows else {}
        return self.models.description() | more | {"cross_fitted": self.cross_fitted}

    def arrays(self) -> dict[str, Array]:
        more = nested(PLAN, self.of_all_rows.arrays()) if self.of_all_rows else {}
        return self.models.arrays() | {"multipliers": self.multipliers} | more

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        more = (
            OutcomeModels.load(description[PLAN], under(PLAN, arrays))
            if PLAN in description
            else None
        )
        models = OutcomeModels.load(description, arrays)
        return cls(
            task, models, arrays["multipliers"], more, description.get("cross_fitted", False)
        )

"""How to read logs, and how to learn from them."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from rl.data.costs import CostNames, Maxima, one_for_each, suffixes
from rl.data.prices import Prices, check_one_source
from rl.types import Count, Horizon, NonNegative, OpenProbability

NEXT = "next_"  # marks a column of the state after the step
NO_COLUMN = "none"
MAX_COLUMNS = 5_000
PROPENSITY_NAMES = (
    r"propensit|^p_?scores?$|(action|logging|behaviou?r).?(log_?)?prob|^(log_?)?prob$"
)
OUTCOME_NAMES = {
    *("done", "dones", "ended", "terminal", "terminals", "timeout", "timeouts", "return"),
    *("reward", "outcome", "conversion", "converted", "click", "clicked", "visit", "visited"),
    *("purchased", "spend", "revenue", "profit", "churned", "responded", "response"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    episode_key: str = "episode"
    step_key: str = "step"
    time_key: str | None = None  # orders an episode's rows where there is no step column
    unit_key: str | None = None  # names the customer or shop, where one has many rows
    action_key: str = "action"
    actions: tuple[str, ...] = ()  # in its place, the columns of a continuous action
    reward_key: str = "reward"
    cost_key: str = "cost"
    terminated_key: str = "terminated"
    truncated_key: str = "truncated"
    propensity_key: str = "propensity"
    propensity: Literal["reported", "randomised", "estimated"] = "reported"
    cost: Literal["reported", "none"] = "reported"
    costs: CostNames = ()  # the columns of several costs
    prices: Prices | None = None  # each action's cost, in place of a column
    max_cost: Maxima = None  # the most that an episode can cost
    incomplete: Literal["refuse", "drop"] = "refuse"  # episodes that lack an action or an outcome
    observations: tuple[str | int, ...] | None = None  # by default, every other column
    ignore: tuple[str | int, ...] = ()  # columns that are not observations
    categories: tuple[str | int, ...] = ()  # columns that are names, though they look like numbers
    decimal: Literal["point", "comma"] | None = None  # by default, whichever the numbers show
    encoding: str = "utf-8"
    horizon: Horizon | None = None  # by default, the longest episode
    continuing: bool = False  # episodes are cuts from an endless, discounted task

    def __post_init__(self) -> None:
        check_one_source(self.prices, self.cost, self.costs)
        if self.max_cost and np.min(one_for_each(self.max_cost, self.costs, "max_cost")) < 0:
            raise ValueError("max_cost must be at least 0")
        if self.single_rows and (self.continuing or (self.horizon or 1) > 1):
            raise ValueError(
                "with episode_key=none each row is a whole episode, so leave out env.horizon and "
                "env.continuing"
            )

    @property
    def single_rows(self) -> bool:
        """Whether each row is a whole episode."""
        return self.episode_key.lower() == NO_COLUMN

    @property
    def names(self) -> list[str | int]:
        """The columns that a header may be known by."""
        roles = (name for name in self.roles.values() if name.lower() != NO_COLUMN)
        return [*roles, *(self.observations or ())]

    @property
    def roles(self) -> dict[str, str]:
        """The column that plays each role, the required ones first."""
        required, others = ("episode", "action", "reward"), ("step", "terminated", "truncated")
        first, last = (
            {role: getattr(self, f"{role}_key") for role in roles}
            for roles in (required, (*others, "propensity"))
        )
        return first | self.action_roles | self.cost_roles | last

    @property
    def action_roles(self) -> dict[str, str]:
        names = self.actions or (self.action_key,)
        return {f"action.{i}" if i else "action": name for i, name in enumerate(names)}

    @property
    def cost_roles(self) -> dict[str, str]:
        roles = (f"cost{suffix}" for suffix in suffixes(self.costs))
        return dict(zip(roles, self.costs or (self.cost_key,), strict=True))


@dataclass(frozen=True)
class Offline:
    """The defaults were set by hand on scripted logs of corridors and slot filling."""

    held_out: OpenProbability | None = None  # the share of episodes that are kept for the evidence
    support: OpenProbability = 0.02  # an action's least probability, over the most usual one's
    caution: NonNegative = 0.15  # the penalty on rare actions; see learners/fitted/support.py
    refits: Annotated[int, Ge(2), Le(1000)] = 10
    updates: Count = 4000  # gradient steps per refit

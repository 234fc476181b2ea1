"""How to read logs, and how to learn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from rl.data.costs import CostNames, Maxima, one_for_each, suffixes
from rl.data.prices import ColumnsByAction, TablePrices, check_one_source
from rl.data.words import folded
from rl.types import Count, Horizon, NonNegative, OpenProbability

NEXT = "next_"  # marks a column of the state after the step
NO_COLUMN = "none"
SETTINGS_OF_A_FRAME = "budgeted-rl"  # the key of a DataFrame's `attrs` that says how to read it
MAX_COLUMNS = 5_000
PROPENSITY_NAMES = (
    r"propensit|^p_?scores?$|(action|logging|behaviou?r).?(log_?)?prob|^(log_?)?prob$"
)
INPUT_KEYS = "adjust", "text", "categories", "observations", "ignore"
# The pairs of settings that may name the same column.
MAY_SHARE = [
    *map(
        set, combinations(("action_key", "reward_key", "categories", "observations", "ignore"), 2)
    ),
    *({"observations", key} for key in ("allowed", "prices", "text", "scores")),
    *({"ignore", key} for key in ("allowed", "prices", "weight_key", "outcomes", "adjust")),
    *({"ignore", key} for key in ("outcome_costs", "scores")),
    *({"adjust", key} for key in ("categories", "text")),
    {"allowed", "prices"},
]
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
    prices: TablePrices | None = None  # each action's cost, or its column, in place of `cost_key`
    allowed: ColumnsByAction | None = None  # yes-or-no columns that say who may get an action
    outcomes: ColumnsByAction | None = None  # every action's reward, in place of an action column
    outcome_costs: ColumnsByAction | None = None  # beside those, every action's cost
    scores: ColumnsByAction | None = None  # the user's own predicted gain of each action
    weight_key: str | None = None  # how many members of the population each row stands for
    adjust: tuple[str | int, ...] = ()  # columns for the estimates, which the policy never sees
    text: tuple[str | int, ...] = ()  # columns of free text, where that does not show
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
        if self.outcomes and self.episode_key == ReadOptions.episode_key:
            object.__setattr__(self, "episode_key", NO_COLUMN)
        self._check_table_keys()
        if self.max_cost and np.min(one_for_each(self.max_cost, self.costs, "max_cost")) < 0:
            raise ValueError("max_cost must be at least 0")
        if self.single_rows and (self.continuing or (self.horizon or 1) > 1):
            raise ValueError(
                "with episode_key=none each row is a whole episode, so leave out env.horizon and "
                "env.continuing"
            )

    def _check_table_keys(self) -> None:
        given = {"outcomes": self.outcomes, "adjust": self.adjust, "text": self.text}
        for key, value in (given | {"weight_key": self.weights, "scores": self.scores}).items():
            if value and not self.single_rows:
                raise ValueError(f"{key} is for one decision per row, so set env.episode_key=none")
        if self.outcomes:
            usual = ReadOptions()
            for key in "action_key", "actions", "reward_key", "propensity_key", "propensity":
                if getattr(self, key) != getattr(usual, key):
                    raise ValueError(f"outcomes give every action's reward, so leave out env.{key}")
            sources = bool(self.prices), bool(self.outcome_costs), self.cost == "none"
            if sum(sources) != 1 or len(self.outcomes) < 2:
                raise ValueError(
                    "outcomes need two actions or more, and one of env.outcome_costs, env.prices "
                    "or env.cost=none"
                )
        if self.outcome_costs and self.outcome_costs.keys() != (self.outcomes or {}).keys():
            raise ValueError("outcome_costs needs env.outcomes, and a column for the same actions")
        if self.outcome_costs and self.costs[1:]:
            raise ValueError("outcome_costs gives one cost, so leave out env.costs")
        for (first, ours), (second, theirs) in combinations(self._uses().items(), 2):
            both = [name for name in ours if folded(name) in map(folded, theirs)]
            if both and {first, second} not in MAY_SHARE:
                raise ValueError(
                    f"column '{both[0]}' is named in both env.{first} and env.{second}, which "
                    "conflict. Leave it out of one"
                )

    def _uses(self) -> dict[str, Sequence[str | int]]:
        """The columns that each setting names."""
        logged = {"action_key": [self.action_key], "reward_key": [self.reward_key]}
        return ({"outcomes": [*self.outcomes.values()]} if self.outcomes else logged) | {
            "weight_key": [self.weights] if self.weights else [],
            "outcome_costs": [*(self.outcome_costs or {}).values()],
            "scores": [*(self.scores or {}).values()],
            "allowed": [*(self.allowed or {}).values()],
            "prices": [price for price in (self.prices or {}).values() if isinstance(price, str)],
            **{key: getattr(self, key) or () for key in INPUT_KEYS},
        }

    @property
    def weights(self) -> str | None:
        """The column of sampling weights, if there is one."""
        return None if (self.weight_key or "").lower() == NO_COLUMN else self.weight_key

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
        weights = {"weight": self.weights} if self.weights else {}
        if self.outcomes:
            return {"episode": self.episode_key} | self.reward_roles | self.bill_roles | weights
        return first | self.action_roles | self.cost_roles | last | weights

    @property
    def reward_roles(self) -> dict[str, str]:
        known = {f"reward.{action}": name for action, name in (self.outcomes or {}).items()}
        return known or {"reward": self.reward_key}

    @property
    def bill_roles(self) -> dict[str, str]:
        return {f"bill.{action}": name for action, name in (self.outcome_costs or {}).items()}

    @property
    def action_roles(self) -> dict[str, str]:
        names = () if self.outcomes else self.actions or (self.action_key,)
        return {f"action.{i}" if i else "action": name for i, name in enumerate(names)}

    @property
    def cost_roles(self) -> dict[str, str]:
        if self.outcome_costs:
            return self.bill_roles
        roles = (f"cost{suffix}" for suffix in suffixes(self.costs))
        return dict(zip(roles, self.costs or (self.cost_key,), strict=True))


@dataclass(frozen=True)
class Offline:
    """The defaults were set by hand on scripted logs of corridors and slot filling."""

    held_out: OpenProbability | None = None  # the share of episodes that are kept for the evidence
    support: OpenProbability = 0.02  # an action's least probability, over the most usual one's
    caution: NonNegative = 0.15  # the penalty on rare actions; see learners/fitted/support.py
    refits: Annotated[int, Ge(2), Le(1000)] = 6  # of the model, each on a resample of the episodes
    updates: Count = 800  # gradient steps for each of its networks

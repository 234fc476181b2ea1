"""How to read logs, and how to learn from them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from rl.types import Count, Horizon, NonNegative, OpenProbability

NEXT = "next_"  # marks a column of the state after the step
MAX_COLUMNS = 5_000


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    episode_key: str = "episode"
    step_key: str = "step"
    action_key: str = "action"
    reward_key: str = "reward"
    cost_key: str = "cost"
    terminated_key: str = "terminated"
    truncated_key: str = "truncated"
    cost: Literal["reported", "none"] = "reported"
    observations: tuple[str | int, ...] | None = None  # by default, every other column
    categories: tuple[str | int, ...] = ()  # columns that are names, though they look like numbers
    decimal: Literal["point", "comma"] | None = None  # by default, whichever the numbers show
    encoding: str = "utf-8"
    horizon: Horizon | None = None  # by default, the longest episode
    continuing: bool = False  # episodes are cuts from an endless, discounted task

    @property
    def roles(self) -> dict[str, str]:
        """The column that plays each role, the required ones first."""
        roles = "episode", "action", "reward", "cost", "step", "terminated", "truncated"
        return {role: getattr(self, f"{role}_key") for role in roles}


@dataclass(frozen=True)
class Offline:
    """The defaults were set by hand on scripted logs of corridors and slot filling."""

    held_out: OpenProbability = 0.5  # the share of episodes that are kept for the evidence
    support: OpenProbability = 0.02  # an action's least chance, relative to the most usual one's
    caution: NonNegative = 0.15  # the penalty on rare actions; see learners/fitted/support.py
    refits: Annotated[int, Ge(2), Le(1000)] = 10
    updates: Count = 4000  # gradient steps per refit

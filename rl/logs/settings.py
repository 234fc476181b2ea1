"""How to read logs."""

from dataclasses import dataclass
from typing import Literal

from rl.kinds import Horizon


@dataclass(frozen=True, kw_only=True)
class Reading:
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

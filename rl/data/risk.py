"""A limit on each episode's total cost. A budget then bounds a cost that is derived from it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rl.types import NonNegative

ROUNDING = 1e-9  # a sum of costs that equals a limit or a budget may pass it by this share


@dataclass(frozen=True)
class Risk:
    limit: NonNegative | None = None
    measure: Literal["chance", "excess"] = "chance"  # of passing the limit, or the mean excess

    def __post_init__(self) -> None:
        if self.limit is None and self.measure != "chance":
            raise ValueError("a measure needs risk.limit, the most that one episode should cost")

    @property
    def threshold(self) -> float:
        """The greatest total that does not pass the limit."""
        assert self.limit is not None
        return self.limit * (1 + ROUNDING)

    def of(self, total: Any) -> Any:
        """The derived cost of episodes with these totals."""
        passed = np.asarray(total) > self.threshold
        return 1.0 * passed if self.measure == "chance" else np.where(passed, total - self.limit, 0)

    @property
    def meaning(self) -> str:
        if self.measure == "chance":
            return f"the chance that an episode's total cost passes {self.limit:g}"
        return f"the mean amount by which an episode's total cost passes {self.limit:g}"

"""Plain fitted-Q on reward - λ * cost, with a separate network for each λ.

It is the baseline of Carrara et al. (2019). It trains as `mftq` does, but shares no weights
between multipliers, so it has fewer of them, with fewer updates for each.
"""

from dataclasses import dataclass

import numpy as np

from rl.learners.fitted.iteration import Heads
from rl.learners.fitted.mftq import Mftq
from rl.types import Array, Count


@dataclass(frozen=True)
class Ftq(Mftq):
    """A network for each vector of multipliers."""

    name = "ftq"

    heads: Heads = 8
    updates: Count = 6_000

    def by_network(self, multipliers: Array) -> list[Array]:
        return np.split(multipliers, len(multipliers))

    def network_name(self, index: int, count: int) -> str:
        return f"{self.name} {index + 1} of {count}"

    def seconds_needed(self, actions: int) -> float:
        return len(self.multipliers or range(self.heads)) * super().seconds_needed(actions)

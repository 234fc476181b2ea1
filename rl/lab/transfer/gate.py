"""How much weight a source's Q-values get, from the returns of its episodes in the target task.

The Bellman error is the usual signal for this, but the agent's own network soon compensates for
a wrong source's values, and the error then no longer shows that the source is wrong.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from rl.types import Array

# Set by hand on variants of CartPole.
RECENT, FIRST_TRIALS = 10, 2  # episodes
SHARE_WHEN_CLOSED, SHARE_WHEN_OPEN = 0.01, 0.25  # of the steps, that the source plays


class Gate:
    def __init__(self) -> None:
        self._returns = {"own": np.empty(0), "source": np.empty(0)}
        self._source_steps = 0

    @property
    def weight(self) -> float:
        """The probability that the source earns more, going by each one's recent episodes."""
        own, source = self._returns.values()
        if min(len(own), len(source)) < FIRST_TRIALS:
            return 1.0
        gain = source.mean() - own.mean()
        error = (own.var(ddof=1) / len(own) + source.var(ddof=1) / len(source)) ** 0.5
        return float(special.ndtr(gain / error) if error else (np.sign(gain) + 1) / 2)

    def sources_turn(self, steps: int) -> bool:
        share = SHARE_WHEN_CLOSED + self.weight * (SHARE_WHEN_OPEN - SHARE_WHEN_CLOSED)
        return len(self._returns["source"]) < FIRST_TRIALS or self._source_steps < share * steps

    def record(self, by_source: bool, total: float, steps: int) -> None:
        player = "source" if by_source else "own"
        self._returns[player] = np.append(self._returns[player], total)[-RECENT:]
        self._source_steps += by_source * steps

    def forget_source(self) -> None:
        self._returns["source"] = np.empty(0)

    def state(self) -> dict[str, Array]:
        return self._returns | {"source_steps": np.array(self._source_steps)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._returns = {player: state[player] for player in self._returns}
        self._source_steps = int(state["source_steps"])

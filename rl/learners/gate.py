"""How far to trust a source: learned from what it earns in the target, against the learner itself.

A Bellman error would be the usual teacher, but a network soon makes up for a wrong source's
values, and then nothing closes the gate. Returns cannot be made up for.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from rl.kinds import Array

RECENT, FIRST_TRIALS = 10, 2  # episodes
SHARE_WHEN_CLOSED, SHARE_WHEN_OPEN = 0.01, 0.25  # of the steps, that the source plays


class Gate:
    def __init__(self) -> None:
        self._returns = {"own": np.empty(0), "source": np.empty(0)}
        self._steps_lent = 0

    @property
    def openness(self) -> float:
        """The chance that the source earns more, going by each one's recent episodes."""
        own, source = self._returns.values()
        if min(len(own), len(source)) < FIRST_TRIALS:
            return 1.0
        gain = source.mean() - own.mean()
        error = (own.var(ddof=1) / len(own) + source.var(ddof=1) / len(source)) ** 0.5
        return float(special.ndtr(gain / error) if error else (np.sign(gain) + 1) / 2)

    def sources_turn(self, steps: int) -> bool:
        share = SHARE_WHEN_CLOSED + self.openness * (SHARE_WHEN_OPEN - SHARE_WHEN_CLOSED)
        return len(self._returns["source"]) < FIRST_TRIALS or self._steps_lent < share * steps

    def record(self, by_source: bool, total: float, steps: int) -> None:
        player = "source" if by_source else "own"
        self._returns[player] = np.append(self._returns[player], total)[-RECENT:]
        self._steps_lent += by_source * steps

    def forget_source(self) -> None:
        self._returns["source"] = np.empty(0)

    def state(self) -> dict[str, Array]:
        return self._returns | {"steps_lent": np.array(self._steps_lent)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._returns = {player: state[player] for player in self._returns}
        self._steps_lent = int(state["steps_lent"])

"""Which of the incumbent's settings `mppo` imitates under each multiplier, before it improves."""

from dataclasses import dataclass

import numpy as np

from rl.data.actions import Actions
from rl.families.base import Family
from rl.families.incumbents import tuned_means
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array


@dataclass(frozen=True)
class Teacher:
    """The incumbent, whose settings stand for multipliers."""

    incumbent: Family
    usual: Array  # the multipliers at position 0

    def settings(self, positions: Array) -> Array:
        """The best at each of [n, costs] positions, going by what tuning measured."""
        multipliers = self.usual * np.exp(positions)
        means = tuned_means(self.incumbent)
        return (means[:, REWARD] - multipliers @ means[:, COSTS].T).argmax(axis=1)

    def costs(self, positions: Array) -> Array:
        """[n, costs]: what the best setting costs at each of [n, costs] positions."""
        return tuned_means(self.incumbent)[self.settings(positions), COSTS]


def outputs_for(actions: Actions, numbers: Array) -> Array:
    """An actor's outputs that stand for these actions. It is the inverse of `best_actions`."""
    if not actions.continuous:
        return np.eye(len(actions), dtype=np.float32)[numbers]
    options = actions.options
    parts = [numbers[:, options == 0]]
    for i in np.flatnonzero(options):
        parts.append(np.eye(options[i])[((numbers[:, i] + 1) * options[i] / 2).astype(int)])
    return np.hstack(parts, dtype=np.float32)

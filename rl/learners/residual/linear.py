"""Linear corrections with so few parameters that a few dozen episodes can tune them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rl.data.task import Task
from rl.families.corrected import task_of_corrections
from rl.families.linear import LinearFamily
from rl.learners.tuning.search import Candidates
from rl.learners.tuning.space import Range, Space
from rl.types import Array

# Set by hand on the tasks of benchmarks/few_episodes.py.
EPISODES_FOR_A_PARAMETER = 7
MOST_PARAMETERS = 12
REACH = 0.5  # of each parameter; an offset so large doubles an action, or switches it off


@dataclass(frozen=True)
class LinearCorrections:
    """Parameter j adds its value times `offsets[j]` and `weights[j]` to those of `blank`."""

    blank: LinearFamily
    offsets: Array  # [parameters, numbers of an action]
    weights: Array  # [parameters, inputs, numbers of an action]

    @classmethod
    def of(cls, task: Task, rows: Array, episodes: float) -> Self:
        """As many as these episodes can tune. `rows` were met in `task_of_corrections`.

        First come a common offset and a common slope in the incumbent's action. Then come an
        offset for each number of the action, and feedback from each observed number, each group
        only if all of it fits.
        """
        count = len(task.actions)
        observed = task.layout.measured
        numbers = rows[:, : observed + count]
        varies = np.ptp(numbers, axis=0) > 0
        room = min(MOST_PARAMETERS, max(2, episodes // EPISODES_FOR_A_PARAMETER))
        has_slope = bool(varies[observed:].any())
        offsets = np.eye(count) if count + has_slope <= room else np.ones((1, count))
        fed_back = np.flatnonzero(varies[:observed])
        if len(offsets) + has_slope + len(fed_back) * len(offsets) > room:
            fed_back = fed_back[:0]

        columns = np.append(fed_back, observed + np.arange(count))
        shape = len(columns), count
        inputs = np.eye(len(fed_back), len(columns))
        weights = [np.outer(one, numbers_moved) for one in inputs for numbers_moved in offsets]
        if has_slope:
            weights.append(np.eye(*shape, k=-len(fed_back)))
        # The incumbent's action is already shown in units of its usual size.
        centre = np.append(numbers[:, fed_back].mean(axis=0), np.zeros(count))
        spread = np.append(numbers[:, fed_back].std(axis=0), np.ones(count))
        blank = LinearFamily(
            task_of_corrections(task), columns, centre, spread, np.zeros(0), np.zeros(0)
        )
        all_offsets = np.vstack([offsets, np.zeros((len(weights), count))])
        all_weights = np.array([np.zeros(shape)] * len(offsets) + weights)
        return cls(blank, all_offsets, all_weights)

    @property
    def space(self) -> Space:
        """The parameters to tune. Those given are no correction at all."""
        names = [str(j) for j in range(len(self.offsets))]
        axis = Range(-REACH, REACH, is_whole=False)
        return Space(dict.fromkeys(names, axis), dict.fromkeys(names, 0.0))

    def family(self, candidates: Candidates) -> LinearFamily:
        """The family with a setting for each of these sets of parameters."""
        values = np.array([list(each.values()) for each in candidates])
        weights = np.tensordot(values, self.weights, axes=1)
        return replace(self.blank, offsets=values @ self.offsets, weights=weights)

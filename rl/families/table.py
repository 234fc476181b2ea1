"""The policies that `table` learns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.families.base import ByMultiplier, Family, Situation
from rl.models.cells import Cells
from rl.types import Array

TIE = 1e-5  # squared distances that differ by less are equal but for rounding


@dataclass(frozen=True)
class TableFamily(ByMultiplier, Family):
    """Setting k looks up the action that was planned for reward - multipliers[k] * cost.

    An observation that is not in the table counts as the nearest state that is. If several are
    as near, or the planned action is not allowed, it takes the allowed action that loses least.
    """

    kind = "table"
    predicts_cost = True

    states: Array  # rows, in the order of their keys
    spread: Array  # the unit of each quantity, for distances
    multipliers: Array
    actions: Array  # [settings, steps, states]
    values: Array  # [settings, steps, states, 1 + costs]: the reward and costs still to come
    advantages: Array  # [settings, states, actions]: what each loses against the state's best

    @cached_property
    def cells(self) -> Cells:
        """The states, as an index in which to look rows up."""
        return Cells(self.states, self.spread)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        state, ties = self._states_of(now.rows)
        allowed = now.allowed
        action = self.actions[knob, min(now.step, self.actions.shape[1] - 1), state].astype(int)
        if not ties and allowed.all():
            return action, knob
        barred = np.flatnonzero(~allowed[np.arange(len(knob)), action]).tolist()
        for i, nearest in ({i: state[i : i + 1] for i in barred} | ties).items():
            advantages = self.advantages[knob[i], nearest].mean(axis=0)
            action[i] = np.where(allowed[i], advantages, -np.inf).argmax()
        return action, knob

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the planned values of each episode's nearest state."""
        time = min(now.step, self.values.shape[1] - 1)
        state = self._states_of(now.rows)[0]
        return self.values[knob, time, state].astype(float)

    def _states_of(self, rows: Array) -> tuple[Array, dict[int, Array]]:
        """Each row's nearest state, and all of them for the rows that have several."""
        state = self.cells.exactly(rows)
        ties = dict[int, Array]()
        if len(unknown := np.flatnonzero(state < 0)):
            for some in np.split(unknown, range(256, len(unknown), 256)):
                distances = self.cells.distances(rows[some])
                state[some] = best = distances.argmin(axis=1)
                near = distances <= distances[np.arange(len(some)), best, None] + TIE
                if np.count_nonzero(near) > len(some):
                    tied = np.flatnonzero(near.sum(axis=1) > 1)
                    ties |= {int(some[j]): np.flatnonzero(near[j]) for j in tied}
        return state, ties

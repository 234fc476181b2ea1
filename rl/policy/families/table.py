"""The policies that `table` learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.task import Task
from rl.policy.families.base import Family
from rl.types import Array


def as_keys(rows: Array) -> Array:
    """One sortable value for each row, which is equal only for equal rows."""
    rows = np.ascontiguousarray(rows + rows.dtype.type(0))  # adding 0 turns -0.0 into 0.0
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


@dataclass(frozen=True)
class TableFamily(Family):
    """Setting k looks up the action that was planned for reward - multipliers[k] * cost.

    In a state that it has never acted in, or if that action is not allowed, it takes the allowed
    action that loses least on average in the nearest known states.
    """

    kind = "table"

    states: Array  # rows, in the order of their keys
    multipliers: Array
    actions: Array  # [settings, steps, states]
    advantages: Array  # [settings, states, actions]: what each loses against the state's best

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        return f"λ = {self.multipliers[setting]:.3g}"

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        keys = as_keys(rows.astype(self.states.dtype))
        state = np.searchsorted(self._keys, keys).clip(max=len(self.states) - 1)
        action = self.actions[knob, min(step, self.actions.shape[1] - 1), state].astype(int)
        planned = (self._keys[state] == keys) & allowed[np.arange(len(rows)), action]
        for i in np.flatnonzero(~planned):
            advantages = self.advantages[knob[i], self._nearest(rows[i])].mean(axis=0)
            action[i] = np.where(allowed[i], advantages, -np.inf).argmax()
        return action, knob

    @cached_property
    def _keys(self) -> Array:
        return as_keys(self.states)

    @cached_property
    def _spread(self) -> Array:
        spread = self.states[:, : self.task.layout.measured].std(axis=0)
        return np.where(spread > 0, spread, 1)

    def _nearest(self, row: Array) -> Array:
        """A category that differs counts as one standard deviation of a number does."""
        numbers, names = np.split(self.states - row.astype(float), [len(self._spread)], axis=1)
        distance = np.abs(numbers / self._spread).sum(axis=1) + (names != 0).sum(axis=1)
        return np.flatnonzero(distance <= distance.min() + 1e-6)

    def arrays(self) -> dict[str, Array]:
        names = "states", "multipliers", "actions", "advantages"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(task, **arrays)

"""Backward induction in a counted model, with doubt about what was seldom tried.

Each action gets some made-up tries beside its real ones, which lead to an unknown state. If that
state is the best one, the plan explores. If it is the worst, the plan keeps to what is known.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.learners.table.counts import CountedModel
from rl.ops.bellman import COST, REWARD
from rl.ops.chords import frontier_points
from rl.types import Array


class Plan(NamedTuple):
    actions: Array  # [steps, states]
    advantages: Array  # [states, actions], at the first step
    value: Array  # the expected (reward, cost) of an episode


@dataclass(frozen=True)
class Planner:
    model: CountedModel
    steps: int
    discounts: Array  # of the reward and of the cost
    made_up: Array | float  # tries, which may differ by state and action
    choices: Array  # [states, actions]: those that may be chosen
    optimistic: bool = False

    def plan(self, multiplier: float) -> Plan:
        model, (states, actions) = self.model, self.choices.shape
        tries, doubt = (
            (model.moves + self.made_up)[..., None],
            (model.lost + self.made_up)[..., None],
        )
        barred = np.where(self.choices, 0, -np.inf)
        # An explorer doubts the means too, so that one unlucky try does not put it off for good.
        guessed = (
            self.made_up / (model.counts + self.made_up) if self.optimistic else model.counts == 0
        )
        signals = model.signals + guessed[..., None] * (self._extreme(model.limits) - model.signals)
        # With nothing found yet, all values are equal, and the unknown must still be worth a try.
        bonus = self.optimistic * np.array([np.ptp(model.limits[:, REWARD]) or 1, 0])
        values, every = np.zeros((states, 2)), np.arange(states)
        chosen = np.empty((self.steps, states), np.min_scalar_type(actions))
        for step in reversed(range(self.steps)):
            unknown = self._extreme(values) + bonus * (step < self.steps - 1)
            later = (model.arrivals @ values).reshape(states, actions, 2) + doubt * unknown
            q = signals + self.discounts * later / tries
            # Counting from the least cost keeps a huge multiplier from rounding the rewards away.
            cost = q[..., COST] - (q[..., COST] - barred).min(axis=1, keepdims=True)
            penalised = q[..., REWARD] - multiplier * cost
            chosen[step] = (penalised + barred).argmax(axis=1)
            values = q[every, chosen[step]]
        advantages = np.minimum(penalised - penalised[every, chosen[0], None], 0)
        advantages = np.where(
            self.choices, advantages, advantages.min(axis=1, keepdims=True) - 1e-9
        )
        return Plan(chosen, advantages.astype(np.float32), model.start @ values)

    def multipliers(self, limit: int) -> list[float]:
        """Those at the corners of the model's frontier, by rising size."""
        units = np.abs(self.model.limits).max(axis=0)
        if not units[COST]:
            return [0.0]
        return sorted(frontier_points(lambda each: self.plan(each).value, units, limit))

    def _extreme(self, values: Array) -> Array:
        """The best (reward, cost) among these if it is optimistic, and otherwise the worst."""
        low, high = values.min(axis=0), values.max(axis=0)
        return np.where(np.array([True, False]) == self.optimistic, high, low)

"""Backward induction in a counted model, with doubt about what was seldom tried.

Each action gets some made-up tries beside its real ones, which lead to an unknown state. If that
state is the best one, the plan explores. If it is the worst, the plan keeps to what is known.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.learners.counting.counts import CountedModel
from rl.ops.bellman import COSTS, REWARD
from rl.ops.frontier import covering_multipliers, nearly_safest_multipliers, rough_multipliers
from rl.types import Array

IN_A_SIMULATOR = 0.02  # made-up tries of each action; set by hand on Gymnasium's grids


class TabularPolicy(NamedTuple):
    actions: Array  # [steps, states]
    values: Array  # [steps, states, 1 + costs]: the reward and the costs still to come
    advantages: Array  # [states, actions], at the first step


@dataclass(frozen=True)
class Planner:
    model: CountedModel
    steps: int
    discounts: Array  # of the reward and of each cost
    made_up: Array | float  # tries, which may differ by state and action
    choices: Array  # [states, actions]: those that may be chosen
    optimistic: bool = False

    def plan(self, multiplier: Array) -> TabularPolicy:
        from rl.learners.counting.induction import step_back  # numba is slow to import

        model, (states, actions) = self.model, self.choices.shape
        weight = self.discounts / (model.moves + self.made_up)[..., None]
        # An explorer doubts the means too, so that one unlucky try does not put it off for good.
        guessed = (
            self.made_up / (model.counts + self.made_up) if self.optimistic else model.counts == 0
        )
        signals = model.signals + guessed[..., None] * (self._extreme(model.limits) - model.signals)
        # With nothing found yet, all values are equal, and the unknown must still be worth a try.
        bonus = np.zeros(count := len(self.discounts))
        bonus[REWARD] = self.optimistic * (np.ptp(model.limits[:, REWARD]) or 1)
        sparse = model.arrivals
        arrivals = sparse.indptr.astype(int), sparse.indices.astype(int), sparse.data
        # Nothing follows the last step, so there the unknown action's own reward has the bonus.
        last = signals + guessed[..., None] * bonus
        given = (
            model.lost + self.made_up,
            weight,
            self.choices,
            tuple(np.ravel(multiplier).astype(float).tolist()),
        )
        later, q, best = np.zeros((states, count)), np.empty_like(signals), np.empty(states, int)
        chosen = np.empty((self.steps, states), np.min_scalar_type(actions))
        values = np.empty((self.steps, states, count), np.float32)
        for step in reversed(range(self.steps)):
            own, hope = (last, 0) if step == self.steps - 1 else (signals, bonus)
            unknown = self._extreme(later) + hope
            values[step] = later = step_back(arrivals, own, *given, later, unknown, q, best)
            chosen[step] = best
        advantages = np.minimum((q - later[:, None]) @ np.append(1, -multiplier), 0)
        advantages = np.where(
            self.choices, advantages, advantages.min(axis=1, keepdims=True) - 1e-9
        )
        return TabularPolicy(chosen, values, advantages.astype(np.float32))

    def multipliers(self, limit: int, roughly: bool = False) -> Array:
        """The multipliers at the corners of the model's frontier, or `roughly` there."""
        units = np.abs(self.model.limits).max(axis=0)
        if not units[COSTS].any():
            return np.zeros((1, len(units) - 1))
        if roughly:
            return rough_multipliers(self.value_at, units, limit)
        nearly_safest = nearly_safest_multipliers(self.value_at, units)
        covering = covering_multipliers(self.value_at, units, limit - len(nearly_safest))
        return np.vstack([covering, nearly_safest])

    def value_at(self, multiplier: Array) -> Array:
        return self.model.start @ self.plan(multiplier).values[0]

    def _extreme(self, values: Array) -> Array:
        """The best reward and costs among these if it is optimistic, and otherwise the worst."""
        reward, *costs = values.T
        if self.optimistic:
            return np.array([reward.max(), *(cost.min() for cost in costs)])
        return np.array([reward.min(), *(cost.max() for cost in costs)])

"""Backward induction in a counted model, with doubt about what was seldom tried.

Each action gets pseudo-counts beside its real tries, which lead to an unknown state. If that
state is the best one, the plan explores. If it is the worst, the plan keeps to what is known.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.learners.counting.counts import CountedModel
from rl.ops.bellman import COSTS, REWARD
from rl.ops.frontier import covering_multipliers, nearly_safest_multipliers, rough_multipliers
from rl.types import Array


class TabularPolicy(NamedTuple):
    """The plan for one vector of multipliers."""

    actions: Array  # [steps, states]
    values: Array  # [steps, states, 1 + costs]: the reward and the costs still to come
    advantages: Array  # [states, actions], at the first step


@dataclass(frozen=True)
class Planner:
    """It finds the best policy in a counted model, for any multipliers."""

    model: CountedModel
    steps: int
    discounts: Array  # [1 + costs]
    pseudo_counts: Array | float  # [states, actions], or one for all
    choices: Array  # [states, actions]: those that may be chosen
    optimistic: bool = False

    def plan(self, multiplier: Array) -> TabularPolicy:
        """The policy of greatest reward - multiplier @ costs, where `multiplier` is [costs]."""
        from rl.learners.counting.induction import step_back  # numba is slow to import

        model = self.model
        states, actions = self.choices.shape
        signal_count = len(self.discounts)

        # An explorer doubts the means too, so that one unlucky try does not put it off for good.
        doubt = model.counts == 0
        if self.optimistic:
            doubt = self.pseudo_counts / (model.counts + self.pseudo_counts)
        signals = model.signals + doubt[..., None] * (self._extreme(model.limits) - model.signals)
        # With nothing found yet, all values are equal, and the unknown must still be worth a try.
        bonus = np.zeros(signal_count)
        if self.optimistic:
            bonus[REWARD] = np.ptp(model.limits[:, REWARD]) or 1
        # Nothing follows the last step, so there the unknown action's reward itself has the bonus.
        last_signals = signals + doubt[..., None] * bonus

        sparse = model.arrivals
        arrivals = sparse.indptr.astype(int), sparse.indices.astype(int), sparse.data
        to_unknown = model.lost + self.pseudo_counts
        weight = self.discounts / (model.moves + self.pseudo_counts)[..., None]
        multipliers = tuple(np.ravel(multiplier).astype(float).tolist())

        later = np.zeros((states, signal_count))
        q = np.empty_like(signals)
        best = np.empty(states, int)
        chosen = np.empty((self.steps, states), np.min_scalar_type(actions))
        values = np.empty((self.steps, states, signal_count), np.float32)
        for step in reversed(range(self.steps)):
            is_last = step == self.steps - 1
            now = last_signals if is_last else signals
            unknown = self._extreme(later) + (0 if is_last else bonus)
            later = step_back(
                arrivals,
                now,
                to_unknown,
                weight,
                self.choices,
                multipliers,
                later,
                unknown,
                q,
                best,
            )
            values[step] = later
            chosen[step] = best

        advantages = np.minimum((q - later[:, None]) @ np.append(1, -multiplier), 0)
        below_all = advantages.min(axis=1, keepdims=True) - 1e-9
        advantages = np.where(self.choices, advantages, below_all)
        return TabularPolicy(chosen, values, advantages.astype(np.float32))

    def multipliers(self, limit: int, roughly: bool = False) -> Array:
        """[about `limit`, costs]: those at the model's frontier's corners, or `roughly` there."""
        units = np.abs(self.model.limits).max(axis=0)
        if not units[COSTS].any():
            return np.zeros((1, len(units) - 1))
        if roughly:
            return rough_multipliers(self.value_at, units, limit)
        nearly_safest = nearly_safest_multipliers(self.value_at, units)
        covering = covering_multipliers(self.value_at, units, limit - len(nearly_safest))
        return np.vstack([covering, nearly_safest])

    def value_at(self, multiplier: Array) -> Array:
        """[1 + costs]: the totals that the plan for these multipliers expects of an episode."""
        return self.model.start @ self.plan(multiplier).values[0]

    def _extreme(self, values: Array) -> Array:
        """The best reward and costs among these if it is optimistic, and otherwise the worst."""
        reward, *costs = values.T
        if self.optimistic:
            return np.array([reward.max(), *(cost.min() for cost in costs)])
        return np.array([reward.min(), *(cost.max() for cost in costs)])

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

        # The loop has each signal along the first axis, where NumPy is several times quicker.
        step_signals = np.moveaxis(signals, -1, 0).copy()
        last_step_signals = np.moveaxis(last_signals, -1, 0)
        to_unknown = model.lost + self.pseudo_counts
        weight = self.discounts[:, None, None] / (model.moves + self.pseudo_counts)
        exclusion = np.where(self.choices, 0, -np.inf)
        first_pair = actions * np.arange(states)

        later = np.zeros((signal_count, states))
        q = np.empty((signal_count, states, actions))
        chosen = np.empty((self.steps, states), np.min_scalar_type(actions))
        values = np.empty((self.steps, states, signal_count), np.float32)
        for step in reversed(range(self.steps)):
            is_last = step == self.steps - 1
            unknown = self._extreme(later.T) + (0 if is_last else bonus)
            np.multiply(to_unknown, unknown[:, None, None], out=q)
            for signal in range(signal_count):
                q[signal] += (model.arrivals @ later[signal]).reshape(states, actions)
            q *= weight
            q += last_step_signals if is_last else step_signals
            chosen[step] = _best_actions(q, np.ravel(multiplier), exclusion)
            later = q.reshape(signal_count, -1).take(first_pair + chosen[step], axis=1)
            values[step] = later.T

        gaps = np.moveaxis(q - later[..., None], 0, -1)
        advantages = np.minimum(gaps @ np.append(1, -multiplier), 0)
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


def _best_actions(q: Array, multiplier: Array, exclusion: Array) -> Array:
    """[states], for `q` of [1 + costs, states, actions]. `exclusion` is -inf where barred."""
    rewards = q[REWARD] + exclusion
    penalties = np.einsum("c,csa->sa", multiplier, q[COSTS])
    roughly_best = (rewards - penalties).argmax(axis=1)
    # Comparing differences keeps a huge multiplier from rounding the rewards away.
    penalties -= penalties[np.arange(len(penalties)), roughly_best, None]
    rewards -= penalties
    return rewards.argmax(axis=1)

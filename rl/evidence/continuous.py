"""Rough evidence from logs of continuous actions. Nothing here is a bound, or has an interval.

Fitted-Q evaluation gives each setting's discounted value in the logged states. An episode's total
is its first value, and then a small share of each later one. That is exact only if the policy
visits the states that the logs do, so it errs towards the logging policy's own totals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.errors import InputError
from rl.evidence.base import Measured
from rl.evidence.choices import HAS_MEMORY
from rl.evidence.logs import Assessment, LogEvidence
from rl.families.base import Family
from rl.learners.online.replay import n_step_returns
from rl.models.critics import Critics
from rl.models.features import fit_features
from rl.models.schedule import decay
from rl.ops.bellman import COSTS
from rl.ops.seeds import stream
from rl.rollouts.players import actions_by_step
from rl.types import Array

# These were set by hand on Pendulum and SafetyBallCircle.
HIDDEN, BATCH_SIZE, LEARNING_RATE, TAU, DISCOUNT = (64, 64), 256, 2e-3, 0.05, 0.97
ROWS_SUMMED, MAX_ACTION_FLOATS = 20_000, 2**25
ROUGH = (
    "From logs of continuous actions alone, nothing is certified. The rewards and costs shown are "
    "rough estimates with no known error, and the true ones may be far from them. To measure and "
    "certify the policy, name a simulator as the source, and the logs as collect.logs."
)


@dataclass(frozen=True)
class ContinuousEvidence(LogEvidence):
    """Fitted-Q evaluation. With no bound to protect, the same estimates choose and measure."""

    _known: list[Any] = field(default_factory=list, init=False)  # a family, and its estimates

    @staticmethod
    def suits(task: Task) -> bool:
        return task.actions.continuous

    def pilot(self, family: Family) -> Measured:
        return self.estimate(family, range(len(family.knobs)), 1.0)

    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        if not (self._known and self._known[0] is family):
            self._known[:] = family, self._rough_totals(family, self.logs[-1])
        mean, episodes = self._known[1][list(settings)], self.logs[-1].episodes
        known = mean, np.nan * mean, mean[:, COSTS], np.ones(len(mean), bool), episodes
        return Measured(*known, "fitted-Q evaluation", "no", (ROUGH,))

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        return replace(super().assess(policy, budgets, found), warnings=[ROUGH])

    def _rough_totals(self, family: Family, batch: Transitions) -> Array:
        if family.blank_memory(1).size:
            raise InputError(HAS_MEMORY)
        settings, parts = range(len(family.knobs)), len(batch.task.actions)
        batch = _first_episodes(batch, MAX_ACTION_FLOATS // (len(settings) * parts))
        rng, features = stream(self.context.seed, "rough"), fit_features(batch)
        size, place = np.abs(batch.signals).max(axis=0) + 1e-12, np.linspace(-3, 3, len(settings))
        critics = Critics((features.width + 1 + parts, *HIDDEN, len(size)), 1, "cpu", rng)

        def inputs(rows: Array, step: Array, setting: Array, action: Array) -> Array:
            return np.column_stack([features(rows, step), place[setting], action])

        onward = actions_by_step(
            family, batch.next_observation, batch.step + 1, batch.next_allowed, settings
        )
        for rate in LEARNING_RATE * decay(self.offline.updates):
            rows, k = (rng.integers(count, size=BATCH_SIZE) for count in (len(batch), len(place)))
            own, (signals, discount, _) = batch.take(rows), n_step_returns(batch, rows, 1, DISCOUNT)
            later = critics.target_values(
                inputs(own.next_observation, own.step + 1, k, onward[k, rows])
            )
            taken = inputs(own.observation, own.step, k, own.action)
            critics.update(taken, signals / size + discount[:, None] * later, float(rate), TAU)

        some, discounts = _first_episodes(batch, ROWS_SUMMED), self.discounts
        step = some.step[:, None]
        shares = np.where(step == 0, 1, discounts**step * (1 - DISCOUNT / discounts))
        actions = actions_by_step(family, some.observation, some.step, some.allowed, settings)
        values = (
            critics.target_values(
                inputs(some.observation, some.step, np.full(len(some), k), action)
            )
            for k, action in enumerate(actions)
        )
        totals = np.array([(shares * each).sum(axis=0) for each in values]) * size / some.episodes
        return self.never_negative(totals) * (size > 1e-12)


def _first_episodes(batch: Transitions, rows: int) -> Transitions:
    return batch.take(batch.episode <= batch.episode[min(len(batch), rows) - 1])

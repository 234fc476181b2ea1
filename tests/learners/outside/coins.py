"""A learner from outside the package, with a kind of policy of its own."""

from dataclasses import dataclass

import numpy as np

from rl.families.base import Family
from rl.learners.base import BatchLearner, Fit


@dataclass(frozen=True)
class CoinFamily(Family):
    """Takes the best-paid action with the knob's probability, and otherwise the cheapest."""

    kind = "coins"

    best_and_cheapest: np.ndarray
    probabilities: np.ndarray

    @property
    def knobs(self):
        return self.probabilities

    def act(self, now, knob, rng):
        return np.where(rng.random(len(knob)) < knob, *self.best_and_cheapest), knob


@dataclass(frozen=True)
class Coins(BatchLearner):
    coins: int = 3

    def fit_batch(self, problem):
        batch = problem.batch
        tries = np.bincount(batch.action)
        signals = batch.reward, batch.cost.sum(axis=1)
        reward, cost = (np.bincount(batch.action, x) / tries for x in signals)
        actions = np.array([reward.argmax(), cost.argmin()])
        return Fit(CoinFamily(batch.task, actions, np.linspace(0, 1, self.coins)))

"""A learner from outside the package, with a kind of policy of its own."""

from dataclasses import dataclass

import numpy as np

from rl.learners.base import Fit, Learner
from rl.policy.families.base import Family


@dataclass(frozen=True)
class CoinFamily(Family):
    """Takes the best-paid action with the knob's chance, and otherwise the cheapest."""

    kind = "coins"

    best_and_cheapest: np.ndarray
    chances: np.ndarray

    @property
    def knobs(self):
        return self.chances

    def act(self, rows, step, allowed, knob, memory, rng):
        return np.where(rng.random(len(rows)) < knob, *self.best_and_cheapest), knob

    def arrays(self):
        return {"best_and_cheapest": self.best_and_cheapest, "chances": self.chances}

    @classmethod
    def load(cls, task, description, arrays):
        return cls(task, **arrays)


@dataclass(frozen=True)
class Coins(Learner):
    coins: int = 3

    def fit(self, problem):
        batch = problem.batch
        tries = np.bincount(batch.action)
        reward, cost = (np.bincount(batch.action, x) / tries for x in (batch.reward, batch.cost))
        actions = np.array([reward.argmax(), cost.argmin()])
        return Fit(CoinFamily(batch.task, actions, np.linspace(0, 1, self.coins)))

"""A task with a logging policy, and the plain loop that plays either that or a fitted policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rl.types import Array

Seen = dict[str, Any]  # the observed columns, by name


class World(ABC):
    """Episodes in step. One that has ended goes on in secret, and earns and costs nothing."""

    horizon: int
    episodes: ClassVar[int]  # in a log
    actions: ClassVar[int]  # or 0 for an amount from 0 to 1
    random_share: ClassVar[float]  # of the logged actions; the others follow `advice`
    states_propensities: ClassVar[bool] = False
    settings: ClassVar[Mapping[str, Any]] = {}

    def begin(self, count: int, rng: np.random.Generator) -> None:
        self.count = count
        self.rng = rng
        self.time = 0
        self.running = np.ones(count, bool)
        self.daring = rng.random(count)  # each logged episode's setting of the rule
        self.reset()

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def seen(self) -> Seen: ...

    @abstractmethod
    def step(self, action: Array) -> tuple[Array, Array]:
        """The rewards and the costs."""

    def advice(self) -> Array:
        """What the rule in charge would do."""
        return np.zeros(self.count, int)

    def logged_action(self) -> tuple[Array, Array]:
        """The actions, and the probability that each had."""
        advised = self.advice()
        is_random = self.chance(self.random_share)
        if not self.actions:
            near = (advised + self.noise(0.1)).clip(0, 1)
            return np.where(is_random, self.rng.random(self.count), near), np.ones(self.count)
        action = np.where(is_random, self.rng.integers(self.actions, size=self.count), advised)
        follows = (1 - self.random_share) * (action == advised)
        return action, self.random_share / self.actions + follows

    def chance(self, probability: Array | float) -> Array:
        return np.asarray(self.rng.random(self.count) < probability)

    def noise(self, deviation: float) -> Array:
        return self.rng.normal(0, deviation, self.count)

    def log(self, episodes: int, seed: int) -> pd.DataFrame:
        self.begin(episodes, np.random.default_rng(seed))
        steps = []
        for time in range(self.horizon):
            self.time = time
            rows = pd.DataFrame(self.seen()).assign(episode=range(episodes), step=self.time)
            running = self.running.copy()
            action, propensity = self.logged_action()
            reward, cost = self.step(action)
            rows = rows.assign(action=action, reward=reward)
            rows = rows if "env.prices" in self.settings else rows.assign(cost=1.0 * cost)
            rows = rows.assign(propensity=propensity) if self.states_propensities else rows
            steps.append(rows[running])
        return pd.concat(steps, ignore_index=True)

    def totals(self, act: Callable[[pd.DataFrame], Any] | None, episodes: int, seed: int) -> Array:
        """[episodes, 2]: the reward and the cost under `act`, or else under the logging policy."""
        self.begin(episodes, np.random.default_rng(seed))
        totals = np.zeros((2, episodes))
        for time in range(self.horizon):
            self.time = time
            running = self.running.copy()
            action = act(pd.DataFrame(self.seen())) if act else self.logged_action()[0]
            action = np.asarray(action, int if self.actions else float).reshape(episodes)
            totals += np.array(self.step(action), float) * running
        return totals.T

"""Worlds in which an episode is a person, and is short."""

from typing import ClassVar

import numpy as np
from scipy import special

from benchmarks.log_kinds.world import Seen, World
from rl.types import Array


class Reminders(World):
    """A trial of daily reminders, which work mostly on those who are online."""

    horizon = 30
    episodes = 350
    actions = 2
    random_share = 1.0
    states_propensities = True
    settings: ClassVar = {"env.prices": {"0": 0, "1": 1}}

    def reset(self) -> None:
        self.age = self.rng.integers(18, 70, self.count)
        self.keenness = self.rng.beta(2, 18, self.count)
        self.reminded = np.zeros(self.count, bool)
        self.online = self.chance(1 / 3)

    def seen(self) -> Seen:
        return {"age": self.age, "online": self.online, "reminded": self.reminded}

    def step(self, action: Array) -> tuple[Array, Array]:
        effect = (0.03 + 0.17 * self.online) * (1 - 0.2 * self.reminded)
        opened = self.chance(self.keenness + action * effect)
        self.reminded = action == 1
        self.online = self.chance(1 / 3)
        return opened * 1.0, action


class HiddenScore(World):
    """An old model chose offers by a lasting score that was not kept, and logged its chances."""

    horizon = 3
    episodes = 5000
    actions = 2
    random_share = 0.4
    states_propensities = True
    settings: ClassVar = {"env.prices": {"0": 0, "1": 1}}

    def reset(self) -> None:
        self.is_keen = self.chance(0.5)
        self.basket = self.rng.random(self.count)
        self.offers = np.zeros(self.count, int)

    def seen(self) -> Seen:
        return {"basket": self.basket, "offers": self.offers}

    def advice(self) -> Array:
        return self.is_keen * 1

    def step(self, action: Array) -> tuple[Array, Array]:
        effect = 0.3 * self.basket - 0.05 - 0.04 * self.offers
        bought = self.chance(0.2 + 0.4 * self.is_keen + action * effect)
        self.offers = self.offers + action
        return bought * 1.0, action


class Subscriptions(World):
    """A month's discount or call keeps an unhappy subscriber. Leaving ends the episode."""

    horizon = 12
    episodes = 2000
    actions = 3
    random_share = 0.3

    def reset(self) -> None:
        self.plan = self.rng.integers(3, size=self.count)
        self.mood = self.noise(1)
        self.traits = self.rng.normal(size=(4, self.count))

    def seen(self) -> Seen:
        plan = np.array(["basic", "family", "business"])[self.plan]
        traits = {f"trait{i}": each for i, each in enumerate(self.traits)}
        return {"plan": plan, "mood": self.mood, **traits}

    def advice(self) -> Array:
        return 1 * (self.mood < 2 * self.daring - 1.5)

    def step(self, action: Array) -> tuple[Array, Array]:
        self.mood = 0.8 * self.mood + np.array([-0.1, 0.3, 0.7])[action] + self.noise(0.4)
        self.running &= ~self.chance(special.expit(-3 - 1.5 * self.mood + 0.3 * self.traits[0]))
        return 5.0 + 5 * self.plan, np.array([0, 2, 5])[action] * self.rng.gamma(
            4, 0.25, self.count
        )


class Fatigue(World):
    """Each message wears out the next ones, and no column counts them."""

    horizon = 8
    episodes = 1500
    actions = 2
    random_share = 1.0

    def reset(self) -> None:
        self.interest = self.rng.random(self.count)
        self.sent = np.zeros(self.count)
        self.weekend = self.chance(0.3)

    def seen(self) -> Seen:
        return {"interest": self.interest, "weekend": self.weekend}

    def step(self, action: Array) -> tuple[Array, Array]:
        effect = (self.interest + 0.3 * self.weekend) * 0.85**self.sent
        self.sent = self.sent + action
        self.weekend = self.chance(0.3)
        return action * effect + self.noise(0.5), action * self.chance(0.02 + 0.01 * self.sent)


class Doses(World):
    """A daily dose brings down a marker. What builds up of the drug does harm."""

    horizon = 10
    episodes = 600
    actions = 0
    random_share = 0.2

    def reset(self) -> None:
        self.marker = self.rng.uniform(2, 6, self.count)
        self.weight = self.rng.uniform(0.7, 1.3, self.count)
        self.level = np.zeros(self.count)

    def seen(self) -> Seen:
        return {"marker": self.marker, "weight": self.weight, "level": self.level}

    def advice(self) -> Array:
        return (0.25 * self.daring * self.marker).clip(0, 1)

    def step(self, action: Array) -> tuple[Array, Array]:
        self.level = 0.5 * self.level + action / self.weight
        self.marker = np.abs(self.marker * (1.03 - 0.25 * np.tanh(self.level)) + self.noise(0.2))
        return -self.marker, np.square(self.level) * self.rng.gamma(9, 1 / 9, self.count)


class Auctions(World):
    """A few bids on few days, whose prices have a long tail."""

    horizon = 5
    episodes = 120
    actions = 3
    random_share = 0.6

    def reset(self) -> None:
        self.quality = self.rng.random(self.count)
        self.rivals = self.rng.poisson(3, self.count)

    def seen(self) -> Seen:
        return {"quality": self.quality, "rivals": self.rivals}

    def advice(self) -> Array:
        return np.ones(self.count, int)

    def step(self, action: Array) -> tuple[Array, Array]:
        wins = self.chance(action / (2 + 0.3 * self.rivals))
        reward = wins * 4 * self.quality**2
        cost = wins * action * self.rng.lognormal(0, 0.7, self.count)
        self.reset()
        return reward, cost

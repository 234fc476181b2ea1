"""Worlds in which an episode is a run of a machine or a site, and is long."""

import numpy as np

from benchmarks.log_kinds.world import Seen, World
from rl.types import Array


class Shelves(World):
    """Orders arrive a day later. The cost is the demand that finds the shelf empty."""

    horizon = 20
    episodes = 400
    actions = 4
    random_share = 0.2

    def reset(self) -> None:
        self.stock = self.rng.integers(4, 12, self.count)
        self.on_order = np.zeros(self.count, int)
        self.forecast = self.rng.uniform(2, 7, self.count)

    def seen(self) -> Seen:
        return {"stock": self.stock, "on_order": self.on_order, "forecast": self.forecast}

    def advice(self) -> Array:
        short = (1.5 + 2 * self.daring) * self.forecast - self.stock - self.on_order
        return (short / 3).round().clip(0, 3).astype(int)

    def step(self, action: Array) -> tuple[Array, Array]:
        demand = self.rng.poisson(self.forecast)
        missed = (demand - self.stock).clip(0)
        self.stock = (self.stock - demand).clip(0) + self.on_order
        self.on_order = 3 * action
        self.forecast = (0.9 * self.forecast + 0.45 + self.noise(0.4)).clip(1, 9)
        return -0.3 * self.stock - 1.0 * (action > 0), missed


class Wear(World):
    """Running fast earns more and wears a machine, which then breaks now and then."""

    horizon = 60
    episodes = 200
    actions = 3
    random_share = 0.1

    def reset(self) -> None:
        self.wear = self.rng.uniform(0, 0.3, self.count)
        self.orders = self.rng.random(self.count)

    def seen(self) -> Seen:
        return {"wear": self.wear, "orders": self.orders, "hum": self.noise(1)}

    def advice(self) -> Array:
        return np.where(self.wear > 0.3 + 0.6 * self.daring, 0, 1 + (self.orders > self.daring))

    def step(self, action: Array) -> tuple[Array, Array]:
        breaks = self.chance(0.06 * action * self.wear**2)
        reward = action * self.orders - 2.0 * (action == 0)
        worn = self.wear + 0.015 * action**2 + np.abs(self.noise(0.005))
        self.wear = np.where(action == 0, 0.3 * self.wear, worn.clip(0, 1.2))
        self.orders = self.rng.random(self.count)
        return reward, breaks


class Reservoir(World):
    """A fuller lake gives more power for its water, and spills in a storm."""

    horizon = 300
    episodes = 60
    actions = 3
    random_share = 0.1

    def reset(self) -> None:
        self.level = self.rng.uniform(4, 7, self.count)
        self.rain = np.zeros(self.count)

    def seen(self) -> Seen:
        price = np.full(self.count, self._price())
        return {"level": self.level, "inflow": self._inflow(), "price": price}

    def advice(self) -> Array:
        return np.digitize(self.level - 5 - 4.5 * self.daring, (-0.5, 0.5))

    def step(self, action: Array) -> tuple[Array, Array]:
        released = np.minimum(0.25 * action, self.level)
        level = self.level + self._inflow() - released + self.noise(0.02)
        reward = self._price() * released * (1 + 0.1 * self.level)
        self.level = level.clip(0, 10)
        self.rain = 0.9 * self.rain + self.noise(0.25)
        return reward, (level - 9).clip(0)

    def _inflow(self) -> Array:
        return 0.2 * np.exp(self.rain)

    def _price(self) -> float:
        return float(1 + 0.5 * np.sin(self.time * np.pi / 12))


class Sensors(World):
    """Twenty columns, of which three matter, under a rule that is nearly the best."""

    horizon = 25
    episodes = 300
    actions = 3
    random_share = 0.03

    def reset(self) -> None:
        self.heat = self.noise(0.5)
        self.outside = self.rng.normal(size=(19, self.count))

    def seen(self) -> Seen:
        return {"heat": self.heat} | {f"sensor{i}": each for i, each in enumerate(self.outside)}

    def advice(self) -> Array:
        return np.digitize(self.outside[0] - self.heat + 0.3 * self.daring, (-0.8, 0.4))

    def step(self, action: Array) -> tuple[Array, Array]:
        reward = action * (1 + 0.5 * self.outside[0]) + self.noise(0.3)
        self.heat = 0.7 * self.heat + 0.4 * (action - 1) + 0.15 * self.outside[1] + self.noise(0.1)
        self.outside = 0.6 * self.outside + 0.8 * self.rng.normal(size=self.outside.shape)
        return reward, (self.heat - 0.3).clip(0)


class Desks(World):
    """Opening more desks shortens a queue. The cost is the steps at which it is long."""

    horizon = 100
    episodes = 100
    actions = 4
    random_share = 0.05

    def reset(self) -> None:
        self.queue = self.rng.poisson(2, self.count)
        self.busyness = self.rng.uniform(0.7, 1.3, self.count)

    def seen(self) -> Seen:
        return {"queue": self.queue, "arrivals": self._arrivals()}

    def advice(self) -> Array:
        return (self.queue / (1.5 + 2.5 * self.daring)).clip(0, 3).astype(int)

    def step(self, action: Array) -> tuple[Array, Array]:
        waiting = self.queue + self.rng.poisson(self._arrivals())
        self.queue = (waiting - self.rng.binomial(2 * (1 + action), 0.6)).clip(0, 30)
        return -1.0 - action, self.queue > 7

    def _arrivals(self) -> Array:
        return self.busyness * (2.2 + np.sin(self.time * np.pi / 25))


class Greenhouse(World):
    """Pipes warm the air with a lag, and no column shows how warm they are."""

    horizon = 48
    episodes = 50
    actions = 3
    random_share = 0.3

    def reset(self) -> None:
        self.air = self.rng.uniform(15, 19, self.count)
        self.outside = self.rng.uniform(2, 10, self.count)
        self.pipes = np.zeros(self.count)

    def seen(self) -> Seen:
        return {"air": self.air, "outside": self.outside}

    def advice(self) -> Array:
        return np.digitize(14 + 5 * self.daring - self.air, (-0.5, 0.5))

    def step(self, action: Array) -> tuple[Array, Array]:
        self.pipes = 0.6 * self.pipes + 0.4 * action
        self.air = self.air + 0.9 * self.pipes - 0.08 * (self.air - self.outside) + self.noise(0.1)
        self.outside = self.outside + self.noise(0.2)
        return -1.0 * action, (16 - self.air).clip(0)

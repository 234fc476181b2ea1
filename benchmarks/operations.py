"""Three everyday control tasks, each with the short rule that an engineer would tune for it.

A model steps any number of episodes at once, so that rules are cheap to tune. `ModelEnv` makes the
plain Gymnasium environment that a user would bring. Run this module for the tuned rules' frontiers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd

from benchmarks.models import totals
from benchmarks.size import sized
from rl.ops.mixture import upper_hull
from rl.types import Array

Parameters = Mapping[str, Any]


class Operation(ABC):
    """A model with discrete actions, four budgets of interest, and a rule with its grid."""

    horizon: int
    actions: ClassVar[int]
    budgets: ClassVar[tuple[float, ...]]
    grid: ClassVar[Mapping[str, Any]]
    rule: ClassVar[Callable[..., Array]]
    time: int

    @abstractmethod
    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        """The first observations, [episodes, features]."""

    @abstractmethod
    def step(self, action: Array) -> tuple[Array, Array, Array]:
        """The next observations, the rewards [episodes] and the costs [episodes]."""

    @classmethod
    def ranges(cls) -> dict[str, list[float]]:
        """The ends of the grid, for `rule.ranges`."""
        return {name: [float(min(each)), float(max(each))] for name, each in cls.grid.items()}


class HeatingModel(Operation):
    """A day in quarter hours. The reward is minus the bill.

    The cost is the degree-hours below 20 while someone is home.
    """

    horizon = 96
    actions = 4
    budgets = (0.5, 2, 5, 10)
    grid: ClassVar = {
        "home": np.arange(15, 22.1, 0.5),
        "away": np.arange(12, 22.1, 1.0),
        "cheap": (0, 1, 2, 3),
    }

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.time = 0
        self.inside = rng.uniform(18, 21, episodes)
        self.daily_mean = rng.uniform(-3, 10, episodes)
        self.weather = np.zeros(episodes)
        return self._observe()

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        episodes = len(self.inside)
        power = 3.0 * action
        warming = 0.25 * power - 0.06 * (self.inside - self.outside)
        self.inside = self.inside + 0.25 * warming + self.rng.normal(0, 0.05, episodes)
        reward = -0.25 * power * self.price
        cost = 0.25 * self.occupied * np.maximum(20 - self.inside, 0)
        self.time += 1
        self.weather = 0.95 * self.weather + self.rng.normal(0, 0.3, episodes)
        return self._observe(), reward, cost

    def _observe(self) -> Array:
        hour = self.time / 4
        self.outside = self.daily_mean - 4 * np.cos((hour - 3) * np.pi / 12) + self.weather
        if 16 <= hour < 20:
            self.price = 0.45
        elif hour < 6:
            self.price = 0.12
        else:
            self.price = 0.25
        self.occupied = float(6 <= hour < 9 or 17 <= hour < 23)
        columns = np.broadcast_arrays(self.inside, self.outside, self.price, self.occupied, hour)
        return np.stack(columns, axis=1)

    @staticmethod
    def rule(observation: Array, home: float, away: float, cheap: float) -> Array:
        """A thermostat with two set points. It starts two hours early, and stores heat at night."""
        hour = observation[..., 4]
        soon = ((hour >= 4) & (hour < 9)) | ((hour >= 15) & (hour < 23))
        target = np.where(soon, home, away) + cheap * (observation[..., 2] < 0.2)
        return np.clip(np.ceil(4 * (target - observation[..., 0])), 0, 3).astype(int)


class AutoscaleModel(Operation):
    """A day in five-minute steps. The reward is minus the servers paid for.

    The cost is the number of steps that are overloaded.
    """

    horizon = 288
    actions = 5
    budgets = (3, 6, 15, 30)
    grid: ClassVar = {
        "headroom": np.arange(0.9, 1.9, 0.05),
        "spare": (0, 0.5, 1, 1.5, 2),
        "slack": (0.5, 1, 2),
    }
    changes = np.array([-2, -1, 0, 1, 3])

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.time = 0
        self.size = rng.uniform(0.7, 1.3, episodes)
        self.noise = np.zeros(episodes)
        self.burst = np.zeros(episodes)
        self.servers = np.full(episodes, 5.0)
        self.starting = np.zeros((2, episodes))
        return self._observe()

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        episodes = len(self.servers)
        change = self.changes[action]
        self.servers = np.clip(self.servers + self.starting[0] + np.minimum(change, 0), 1, 30)
        self.starting = np.stack([self.starting[1], np.maximum(change, 0)])
        self.time += 1
        self.noise = 0.9 * self.noise + self.rng.normal(0, 0.04, episodes)
        self.burst = 0.8 * self.burst + 0.35 * (self.rng.random(episodes) < 0.01)
        observation = self._observe()
        reward = -(self.servers + self.starting.sum(axis=0))
        overloaded = self.load > 100 * self.servers
        return observation, reward, overloaded.astype(float)

    def _observe(self) -> Array:
        daily = 5 - 3 * np.cos(self.time * np.pi / 144)
        self.load = 100 * self.size * daily * np.exp(self.noise + self.burst)
        hour = np.full(len(self.servers), self.time / 12)
        return np.stack([self.load, self.servers, *self.starting, hour], axis=1)

    @staticmethod
    def rule(observation: Array, headroom: float, spare: float, slack: float) -> Array:
        """Target tracking: scale out at once, and scale in when there is slack."""
        short = headroom * observation[..., 0] / 100 + spare - observation[..., 1:4].sum(axis=-1)
        cases = [short > 1.5, short > 0, short < -slack - 2, short < -slack - 0.5]
        return np.select(cases, [4, 3, 0, 1], 2)


class BatteryModel(Operation):
    """Two days in hours. The reward is the trading profit.

    The cost is the number of full cycles worn off the battery.
    """

    horizon = 48
    actions = 3
    budgets = (0.5, 1, 2, 3)
    grid: ClassVar = {"buy": np.arange(20, 71, 5.0), "sell": np.arange(50, 181, 5.0)}
    flows = np.array([0, 1, -1])

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.time = 0
        self.charge = np.zeros(episodes)
        self.noise = rng.normal(0, 0.2, episodes)
        return self._observe()

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        flow = np.clip(self.charge + self.flows[action], 0, 4) - self.charge
        reward = -self.price * np.where(flow > 0, flow, 0.9 * flow)
        self.charge = self.charge + flow
        self.time += 1
        self.noise = 0.8 * self.noise + self.rng.normal(0, 0.12, len(flow))
        return self._observe(), reward, np.maximum(-flow, 0) / 4

    def _observe(self) -> Array:
        episodes = len(self.charge)
        hour = self.time % 24
        morning = 25 * np.exp(-((hour - 8) ** 2) / 4)
        evening = 55 * np.exp(-((hour - 19) ** 2) / 5)
        midday = 20 * np.exp(-((hour - 13) ** 2) / 6)
        spike = np.where(self.rng.random(episodes) < 0.02, 3, 1)
        self.price = (45 + morning + evening - midday) * np.exp(self.noise) * spike
        return np.stack([self.charge, self.price, np.full(episodes, hour)], axis=1)

    @staticmethod
    def rule(observation: Array, buy: float, sell: float) -> Array:
        """Buy below one price, and sell above another."""
        price = observation[..., 1]
        return np.select([price < buy, price > sell], [1, 2], 0)


class ModelEnv(gym.Env[Any, Any]):
    """One episode of a model at a time."""

    model_type: type[Operation]

    def __init__(self) -> None:
        self.model = self.model_type()
        width = self.model.reset(1, np.random.default_rng(0)).shape[1]
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self.action_space = gym.spaces.Discrete(self.model.actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        super().reset(seed=seed)
        return self.model.reset(1, self.np_random)[0].astype(np.float32), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, cost = self.model.step(np.array([action]))
        truncated = self.model.time >= self.model.horizon
        info = {"cost": float(cost[0])}
        return observation[0].astype(np.float32), float(reward[0]), False, truncated, info


class Battery(ModelEnv):
    model_type = BatteryModel


class Heating(ModelEnv):
    model_type = HeatingModel


class Autoscale(ModelEnv):
    model_type = AutoscaleModel


OPERATIONS: dict[str, type[ModelEnv]] = {
    each.__name__: each for each in (Battery, Heating, Autoscale)
}


def as_table(observation: Array) -> pd.DataFrame:
    return pd.DataFrame(observation).add_prefix("x")


def fleet_log(
    model: Operation,
    episodes: int,
    seed: int,
    parameters: Parameters | None = None,
    overridden: float = 0.1,
) -> pd.DataFrame:
    """What a fleet logs under its rule, with some actions at random.

    Each episode has the `parameters`, or else its own from the grid.
    """
    rng = np.random.default_rng(seed)
    drawn = {name: rng.choice(np.asarray(each), episodes) for name, each in model.grid.items()}
    observation, steps = model.reset(episodes, rng), []
    for step in range(model.horizon):
        advised = type(model).rule(observation, **(parameters or drawn))
        is_overridden = rng.random(episodes) < overridden
        action = np.where(is_overridden, rng.integers(model.actions, size=episodes), advised)
        rows = as_table(observation).assign(episode=range(episodes), step=step, action=action)
        observation, reward, cost = model.step(action)
        steps.append(rows.assign(reward=reward, cost=cost))
    return pd.concat(steps).sort_values(["episode", "step"], ignore_index=True)


def rule_means(
    model: Operation, candidates: Sequence[Parameters], episodes: int, seed: int
) -> Array:
    """The rule's mean (cost, reward) with each set of parameters, [candidates, 2]."""

    def mean(parameters: Parameters) -> tuple[float, float]:
        def act(observation: Array, cost: Array | None) -> Array:
            return type(model).rule(observation, **parameters)

        reward, cost = totals(model, act, episodes, seed)
        return cost.mean(), reward.mean()

    return np.array([mean(parameters) for parameters in candidates])


def tuned_rule(model: Operation) -> Array:
    """The (cost, reward) corners of the rule's frontier, [corners, 2].

    The whole grid plays 300 episodes, and then the best parameters play 5,000 new ones.
    """
    combinations = product(*model.grid.values())
    grid = [dict(zip(model.grid, values, strict=True)) for values in combinations]
    grid = grid[:: sized(1, 23)]
    rough = rule_means(model, grid, sized(300, 4), seed=1)
    best = [grid[index] for index in upper_hull(*rough.T)]
    points = rule_means(model, best, sized(5000, 4), seed=2)
    return points[upper_hull(*points.T)]


def main() -> None:
    for name, env in OPERATIONS.items():
        model = env.model_type()
        rewards = np.interp(model.budgets, *tuned_rule(model).T)
        print(name, dict(zip(model.budgets, rewards.round(1).tolist(), strict=True)))


if __name__ == "__main__":
    main()

"""Generated campaigns: one decision per row, with a known truth.

Each seed draws its own functions. Who gets which offer depends on the same columns as the outcomes
do, costs are random, and some cells are missing. The truth depends only on what the table shows.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rl.types import Array

NUMBERS, REGIONS, GAPS = 8, ("north", "south", "east", "west", "islands"), 0.1
OFFERS = "nothing", "mail", "coupon", "call", "gift", "visit"

Shape = Literal["smooth", "steps", "linear"]


class Truth(NamedTuple):
    """Each is [rows, actions]."""

    reward: Array
    cost: Array
    chance: Array

    def of(self, action: Array) -> tuple[float, float]:
        rows = np.arange(len(action))
        return float(self.reward[rows, action].mean()), float(self.cost[rows, action].mean())

    def frontier(self) -> tuple[Array, Array]:
        """The best possible (cost, gain over doing nothing), by rising cost."""
        prices = np.append(np.geomspace(1e3, 1e-3, 200), 0)
        reward, cost = np.array(
            [self.of((self.reward - p * self.cost).argmax(1)) for p in prices]
        ).T
        return cost, reward - self.reward[:, 0].mean()


@dataclass(frozen=True)
class Campaign:
    seed: int
    actions: int = 4
    shape: Shape = "smooth"
    effect: float = 1.0  # 0 makes every action earn the same
    binary: bool = False  # the reward is 0 or 1
    taste: float = 1.0  # how strongly the logging policy follows the columns; 0 is a fair trial

    @property
    def max_cost(self) -> float:
        return float(self.actions - 1)

    def customers(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        numbers = rng.normal(size=(count, NUMBERS))
        numbers[:, :3][rng.random((count, 3)) < GAPS] = np.nan
        table = pd.DataFrame(numbers.round(3), columns=[f"x{i}" for i in range(NUMBERS)])
        return table.assign(region=rng.choice(REGIONS, count))

    def truth(self, table: pd.DataFrame) -> Truth:
        rng, x = np.random.default_rng(self.seed), table.filter(regex=r"^x\d").to_numpy()
        x = np.where(np.isnan(x), 0.3, x)
        region = pd.Index(REGIONS).get_indexer(table.region)

        def function() -> Array:
            """Of three numbers and the region, with a spread of about 1."""
            a, b, c = (x[:, rng.permutation(NUMBERS - 2)[:3]] * rng.choice([-1, 1], 3)).T
            by_region = 0.4 * rng.normal(size=len(REGIONS))[region]
            if self.shape == "steps":
                return by_region + 1.5 * (a > 0.3) - 1.5 * (b > 0) * (c < 0.5)
            if self.shape == "linear":
                return by_region + 0.7 * a + 0.5 * b + 0.3 * c
            return by_region + np.tanh(a) + 0.6 * np.sin(1.5 * b) + 0.3 * a * c

        level, sizes = function(), np.arange(1, self.actions)
        effects = [self.effect * size**0.6 * (0.3 + 0.4 * function()) for size in sizes]
        reward = level[:, None] + np.column_stack([0 * level, *effects])
        cost = np.column_stack([0 * level, *(k * special.expit(0.7 * function()) for k in sizes)])
        taste = [0.5 * level * np.sign(k - 1.5) + 0.4 * function() for k in range(self.actions)]
        chance = (
            0.8 * special.softmax(self.taste * np.column_stack(taste), axis=1) + 0.2 / self.actions
        )
        return Truth(special.expit(reward - 1.5) if self.binary else reward, cost, chance)

    def log(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        table, rows = self.customers(count, rng), np.arange(count)
        truth = self.truth(table)
        action = (rng.random((count, 1)) > truth.chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
        reward, cost, chance = (each[rows, action] for each in truth)
        return table.assign(
            action=np.array(OFFERS)[action],
            reward=(rng.random(count) < reward) * 1 if self.binary else rng.normal(reward),
            cost=action * (rng.random(count) * action < cost),
            propensity=chance,
        )


def numbered(offers: Array) -> Array:
    return np.asarray(pd.Index(OFFERS).get_indexer(offers))

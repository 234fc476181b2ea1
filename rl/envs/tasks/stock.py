"""Keeping a stock of goods that spoil. Too much is wasted, and too little misses orders."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import comb
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.actions import Actions
from rl.data.costs import CostNames
from rl.data.model import Branches, FiniteModel
from rl.data.task import Task
from rl.data.words import listed
from rl.envs.dynamics import Dynamics, DynamicsEnv
from rl.envs.spaces import layout_of
from rl.types import Array, Horizon

MOST_ORDERED, CUSTOMERS, BY_COURIER = 3, 4, 2
SHAPE = (MOST_ORDERED + 1, MOST_ORDERED + 1, 2)  # the old stock, the fresh, and a busy spell
START = (0, 2, 0)
BUYS = np.array([0.25, 0.6])  # each customer's probability, when it is quiet and when it is busy
SPELL_ENDS = 0.25
SALE, PURCHASE, COURIER, DELIVERY, DISPOSAL = 10.0, 4.0, 16.0, 3.0, 3.0
MEASURES = ("", " and call the courier", " and give away the old stock")
MOST_IN_A_DAY = {"waste": MOST_ORDERED + BY_COURIER, "missed": CUSTOMERS, "deliveries": 2}


@dataclass(frozen=True)
class Stock(Dynamics):
    """Each morning a shop orders up to 3 units for tomorrow, which then keep for two days.

    It may also have a courier bring 2 units for today alone, or pay to give its old stock away,
    which is then not waste. Up to 4 customers each buy a unit, the oldest first.
    """

    costs: CostNames = ("waste", "missed")
    horizon: Horizon = 14

    def __post_init__(self) -> None:
        if not self.costs or not MOST_IN_A_DAY.keys() >= set(self.costs):
            raise ValueError(f"this task's costs are {listed(MOST_IN_A_DAY)}")

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.MultiDiscrete(list(SHAPE))

    @cached_property
    def task(self) -> Task:
        names = tuple(f"order {n}{more}" for more in MEASURES for n in range(MOST_ORDERED + 1))
        task = Task(layout_of(self.space), Actions((len(names),), names=names), self.horizon)
        return task.with_costs(self.costs, [self.horizon * MOST_IN_A_DAY[c] for c in self.costs])

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        return np.tile(START, (episodes, 1))

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        demand, turns = rng.binomial(CUSTOMERS, BUYS[state[:, 2]]), rng.random(len(state))
        return *self._day(state, action, demand, turns < SPELL_ENDS), np.zeros(len(state), bool)

    def observe(self, state: Array) -> Array:
        return state

    def model(self) -> FiniteModel:
        sizes = int(np.prod(SHAPE)), len(self.task.actions), CUSTOMERS + 1, 2
        number, action, demand, turns = np.array(list(product(*map(range, sizes)))).T
        state = np.column_stack(np.unravel_index(number, SHAPE))
        after, reward, cost = self._day(state, action, demand, turns)
        buys, ways = BUYS[state[:, 2]], np.array([comb(CUSTOMERS, n) for n in demand])
        probability = ways * buys**demand * (1 - buys) ** (CUSTOMERS - demand)
        probability *= np.where(turns, SPELL_ENDS, 1 - SPELL_ENDS)
        following = np.asarray(np.ravel_multi_index(after.T, SHAPE))
        transition = np.zeros(sizes[:2] + sizes[:1])
        np.add.at(transition, (number, action, following), probability)
        probability, following, reward, cost = (
            each.reshape(*sizes[:2], -1, *each.shape[1:])
            for each in (probability, following, reward, cost)
        )
        start = np.eye(sizes[0])[np.ravel_multi_index(START, SHAPE)]
        means = (np.einsum("sab,sab...->sa...", probability, each) for each in (reward, cost))
        branches = Branches(probability, following, cost[..., 0])
        return FiniteModel(start, transition, next(means), next(means), self.horizon, branches)

    def _day(
        self, state: Array, action: Array, demand: Array, turns: Array
    ) -> tuple[Array, Array, Array]:
        """The next state, the profit and the costs."""
        (old, fresh, busy), (measure, order) = state.T, np.divmod(action, MOST_ORDERED + 1)
        courier, given = measure == 1, old * (measure == 2)
        expiring = old - given + BY_COURIER * courier
        sold = np.minimum(demand, expiring + fresh)
        profit = SALE * sold - PURCHASE * order - DELIVERY * (order > 0)
        profit -= COURIER * courier + DISPOSAL * given
        costs = {
            "waste": (expiring - sold).clip(0),
            "missed": demand - sold,
            "deliveries": 1 * (order > 0) + courier,
        }
        cost = np.column_stack([costs[name] for name in self.costs]).astype(float)
        after = np.column_stack([fresh - (sold - expiring).clip(0), order, busy ^ turns])
        return after, profit, cost


class StockEnv(DynamicsEnv):
    def __init__(self, costs: Sequence[str] = Stock.costs, render_mode: str | None = None) -> None:
        super().__init__(Stock(tuple(costs)), render_mode)

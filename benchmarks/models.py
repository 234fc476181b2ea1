"""Tasks that step many episodes at once, and the plain loop that measures a policy in one.

The loop uses only a policy's public actor, so it checks the product's own report independently.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rl.envs.dynamics import Dynamics
from rl.types import Array

# From the observations, and the last step's costs or None, to the actions.
Act = Callable[[Array, Array | None], Any]


class Model(Protocol):
    """Episodes in step. One that has ended earns and costs nothing more."""

    horizon: int

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        """The first observations, [episodes, ...]."""

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        """The next observations, the rewards [episodes], and the costs [episodes, ...]."""


class BuiltIn:
    """One of the product's built-in tasks, as a model."""

    def __init__(self, rules: Dynamics) -> None:
        self.rules = rules
        assert rules.task.horizon
        self.horizon = rules.task.horizon

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.state = self.rules.start(episodes, rng)
        self.running = np.ones(episodes, bool)
        return self.rules.observe(self.state)

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        self.state, reward, cost, ended = self.rules.advance(self.state, action, self.rng)
        reward = reward * self.running
        cost = cost.reshape(len(reward), -1) * self.running[:, None]
        self.running &= ~ended
        return self.rules.observe(self.state), reward, cost


def totals(model: Model, act: Act, episodes: int, seed: int) -> tuple[Array, Array]:
    """Each episode's total reward [episodes], and its total costs [episodes, costs]."""
    observation = model.reset(episodes, np.random.default_rng(seed))
    cost = None
    rewards = []
    costs = []
    for _ in range(model.horizon):
        action = act(observation.astype(np.float32), cost)
        observation, reward, cost = model.step(np.asarray(action))
        rewards.append(reward)
        costs.append(cost.reshape(episodes, -1))
    return np.sum(rewards, axis=0), np.sum(costs, axis=0)


def dial_totals(
    model: Model, policy: Any, budget: Any, episodes: int, seed: int, tell_cost: bool = False
) -> tuple[Array, Array]:
    """The totals of a policy at one budget, which is a number or a dict of them by name.

    A policy with a limit on each episode needs `tell_cost`.
    """
    if isinstance(budget, dict):
        budgets: Any = {name: np.full(episodes, amount) for name, amount in budget.items()}
    else:
        budgets = np.full(episodes, budget)
    actor = policy.start(budgets, seed=seed + 1)

    def act(observation: Array, cost: Array | None) -> Any:
        if tell_cost and cost is not None:
            return actor.act(observation, cost=cost.ravel())
        return actor.act(observation)

    return totals(model, act, episodes, seed)

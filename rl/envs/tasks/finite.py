"""Random finite tasks. Their optimum is known exactly, so they serve as ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl.data.actions import Actions
from rl.data.costs import CostNames
from rl.data.model import Branches, FiniteModel
from rl.data.task import Task
from rl.envs.dynamics import Dynamics, DynamicsEnv
from rl.envs.spaces import layout_of
from rl.ops.seeds import stream
from rl.types import Array, Seed

SUCCESSORS = 3
REWARD_NOISE = 0.1  # as a share of the reward scale


class _Drawn(NamedTuple):
    model: FiniteModel
    reward_scale: float
    cost_scale: Array


@dataclass(frozen=True)
class RandomFinite(Dynamics):
    """8 to 24 states, 3 to 5 actions, 5 to 50 steps, and scales from 0.01 to 1,000.

    Each action leads to three random states. A step is an incident, which costs the cost scale,
    with a probability set by the state and action. Risky actions tend to pay more. Each further
    cost has incidents and a scale of its own.
    """

    instance: Seed = 0  # which task of the family
    costs: CostNames = ()  # names for several costs

    @cached_property
    def _drawn(self) -> _Drawn:
        rng = stream(self.instance, "finite task")
        states, actions, horizon = (int(n) for n in rng.integers((8, 3, 5), (25, 6, 51)))
        reward_scale, cost_scale = 10 ** rng.uniform(-2, 3, 2)
        transition = np.zeros((states, actions, states))
        for row in transition.reshape(-1, states):
            row[rng.choice(states, SUCCESSORS, replace=False)] = rng.dirichlet(np.ones(SUCCESSORS))
        rates = rng.random((states, actions)) * (rng.random((states, actions)) < 0.7)
        reward = 0.4 * rates + 0.6 * rng.random((states, actions))
        start, branches = rng.dirichlet(np.ones(states)), _branches(transition, rates, cost_scale)
        # Further costs come from a stream of their own, so that they leave the first as it is.
        rng, shape = stream(self.instance, "further costs"), (len(self.costs[1:]), states, actions)
        others = rng.random(shape) * (rng.random(shape) < 0.7)
        reward, rates = reward + 0.4 * others.sum(axis=0), np.dstack([rates, *others])
        cost_scale = np.append(cost_scale, 10 ** rng.uniform(-2, 3, len(others)))
        signals = reward_scale * reward, cost_scale * rates
        model = FiniteModel(start, transition, *signals, horizon, branches)
        return _Drawn(model, float(reward_scale), cost_scale)

    def model(self) -> FiniteModel:
        return self._drawn.model

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(len(self.model().start))

    @property
    def task(self) -> Task:
        model = self.model()
        actions = Actions((model.reward.shape[1],))
        max_cost = model.horizon * self._drawn.cost_scale
        return Task(layout_of(self.space), actions, model.horizon).with_costs(self.costs, max_cost)

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        probabilities = self.model().start
        return rng.choice(len(probabilities), episodes, p=probabilities)

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        model, reward_scale, cost_scale = self._drawn
        n = len(state)
        reached = model.transition.cumsum(axis=2)[state, action]
        following = (rng.random((n, 1)) * reached[:, -1:] >= reached).sum(axis=1)
        reward = model.reward[state, action] + rng.normal(0, REWARD_NOISE * reward_scale, n)
        incident = rng.random((n, len(cost_scale))) * cost_scale < model.cost[state, action]
        return following, reward, cost_scale * incident, np.zeros(n, bool)

    def observe(self, state: Array) -> Array:
        return state


def _branches(transition: Array, rates: Array, cost: float) -> Branches:
    """Each successor, without an incident and with one."""
    following = np.argsort(-transition, axis=2)[..., :SUCCESSORS]
    moves, rates = np.take_along_axis(transition, following, 2), rates[..., None]
    costs = np.broadcast_to(np.repeat([0, cost], SUCCESSORS), (*rates.shape[:2], 2 * SUCCESSORS))
    return Branches(np.dstack([moves * (1 - rates), moves * rates]), np.tile(following, 2), costs)


class RandomFiniteEnv(DynamicsEnv):
    def __init__(
        self, instance: int = 0, render_mode: str | None = None, costs: Sequence[str] = ()
    ) -> None:
        super().__init__(RandomFinite(instance, tuple(costs)), render_mode)

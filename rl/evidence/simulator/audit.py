"""The finished policy in a user's own loop, held against its certificate.

Calibration plays young copies side by side, and seeds every episode. A user plays one long-lived
instance through the public actor, and may seed it only once.
"""

from contextlib import closing, suppress
from dataclasses import replace
from itertools import count, cycle

import numpy as np
from scipy import special

from rl.data.context import Context
from rl.envs import user_code
from rl.envs.base import Environment, Simulator
from rl.evidence.assumptions import drifts
from rl.evidence.simulator.episodes import episode_totals
from rl.evidence.simulator.samples import Samples
from rl.ops.seeds import derive
from rl.policy.budgets import Budget, as_given
from rl.policy.players import Player
from rl.policy.policy import Policy
from rl.policy.rollout import roll_out
from rl.types import Array

FALSE_ALARM_RATE, LEAST_EPISODES = 1e-4, 4


class _OutOfSteps(Exception):
    pass


class _ActorPlayer(Player):
    """A player of one episode at a time, which hands the environment's observations to an actor."""

    def __init__(self, policy: Policy, simulator: Simulator, steps: int) -> None:
        self._policy, self._simulator, self._steps_left = policy, simulator, steps
        self.budget: Budget = 0.0

    def begin(self, episodes: int, rng: np.random.Generator) -> "_ActorPlayer":
        self._actor = self._policy.start(self.budget, seed=int(rng.integers(2**32)))
        self._cost: Array | None = None
        return self

    def choose(self, rows: Array, allowed: Array) -> Array:
        if not self._steps_left:
            raise _OutOfSteps
        self._steps_left -= 1
        (observation,) = self._simulator.observations() or rows
        action = self._actor.act(observation, allowed[0], cost=self._cost)
        return self._simulator.task.actions.number_of(action)

    def keep(self, running: Array, cost: Array) -> None:
        self._cost = cost[0]


def passes_audit(
    policy: Policy, env: Environment, steps: int, samples: Samples, context: Context
) -> bool:
    """Whether the dial's two ends keep to their bounds, over exactly so many steps."""
    task, corners = policy.family.task, policy.certificate.corners
    ends = list(dict.fromkeys([corners[-1], corners[0]]))
    costs: dict[int, list[Array]] = {end.setting: [] for end in ends}
    with closing(env.open()) as simulator, suppress(_OutOfSteps):
        simulator.examine(True, samples.varies)
        simulator.seed_only_once()
        if features := getattr(env, "features", None):
            policy = replace(policy, feature_function=user_code.load(features))
        player = _ActorPlayer(policy, simulator, steps)
        for i, end in zip(count(), cycle(ends), strict=False):
            player.budget = as_given(np.array(end.cost_bound), task.costs)
            batch = roll_out(simulator, player.begin, 1, derive(context.seed, "audit", i))
            costs[end.setting] += [
                episode_totals(context.discounts, task, None, None, batch)["cost"]
            ]
    return not any(
        _exceeds(own, bound, spread)
        for end in ends
        if costs[end.setting]
        for own, bound, spread in zip(
            np.vstack(costs[end.setting]).T,
            end.cost_bound,
            samples.costs(np.array([end.setting])).std(axis=0),
            strict=True,
        )
    )


def _exceeds(costs: Array, bound: float, spread: float) -> bool:
    """Whether all of them, or the later half, lie above the bound by far more than luck."""
    for own in costs, costs[len(costs) // 2 :]:
        if len(own) >= LEAST_EPISODES:
            error = max(own.std(ddof=1), spread) / len(own) ** 0.5
            luck = special.stdtrit(len(own) - 1, 1 - FALSE_ALARM_RATE) * error
            if own.mean() > bound + luck + 1e-6 * abs(bound):
                return True
    return drifts(costs) and bool(costs[len(costs) // 2 :].mean() > bound)

"""A policy played as its user would: one instance, one episode after another, the public actor."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from math import inf

import numpy as np

from rl.data.context import Context
from rl.data.generators import seed_global_generators
from rl.data.replays import is_same
from rl.deploy.budgets import Budget, as_given
from rl.deploy.policy import Policy
from rl.envs.base import Simulator
from rl.errors import InputError
from rl.evidence.simulator.episodes import episode_totals
from rl.ops.seeds import derive
from rl.rollouts.players import Player
from rl.rollouts.runner import Runner
from rl.types import Array

Costs = dict[int, list[Array]]  # of whole episodes, by setting


class _Stopped(Exception):
    """The steps have run out, or a replay has gone another way."""


class OwnLoop:
    """It plays the dial's two ends in turn."""

    def __init__(self, policy: Policy, simulator: Simulator, context: Context) -> None:
        self._policy = policy
        self._simulator = simulator
        self._context = context
        self._numbers = count()
        self._recording: list[Array] = []  # what each step saw, did and cost, in turn
        self.steps = 0
        self.recorded_episodes = 1

    def record(self, steps: int) -> Costs:
        """Play the first episodes, each with a seed, and keep them for `repeats`."""
        costs = self._play(_ActorPlayer(self._policy, self._simulator, steps, self._recording))
        self.recorded_episodes = max(1, sum(map(len, costs.values())))
        return costs

    def play(self, steps: int) -> Costs:
        """Play on, with a seed for the first episode only."""
        self._simulator.seed_only(1)
        try:
            return self._play(_ActorPlayer(self._policy, self._simulator, steps))
        finally:
            self._simulator.seed_only(inf)

    def repeats(self, simulator: Simulator | None = None) -> bool:
        """Whether the recorded actions, with the same seeds, meet all that they met before."""
        simulator = simulator or self._simulator
        runner = Runner.on(simulator)
        player = _Replayer(iter(self._recording))
        try:
            with suppress(_Stopped):
                for number in count():
                    runner.play_batch(lambda *_: player, 1, self._seed(number))
        finally:
            self.steps += player.steps
        if player.differs and simulator.has_failed:
            raise InputError("The environment failed where it had not before.")
        return not player.differs

    def _play(self, player: "_ActorPlayer") -> Costs:
        task = self._policy.family.task
        corners = self._policy.certificate.corners
        runner = Runner.on(self._simulator)
        costs: Costs = defaultdict(list)
        try:
            with suppress(_Stopped):
                for number in self._numbers:
                    end = corners[0] if number % 2 else corners[-1]
                    player.budget = as_given(np.array(end.cost_bound), task.costs)
                    batch = runner.play_batch(player.begin, 1, self._seed(number))
                    totals = episode_totals(self._context.discounts, task, None, None, batch)
                    costs[end.setting].append(totals["cost"])
        finally:
            self.steps += player.steps
        return costs

    def _seed(self, number: int) -> int:
        """An episode's seed, which the global generators get as well."""
        seed = derive(self._context.seed, "audit", number)
        seed_global_generators(seed % 2**32)
        return seed


class _ActorPlayer(Player):
    """A player of one episode at a time, which hands the environment's observations to an actor."""

    def __init__(
        self, policy: Policy, simulator: Simulator, most: int, recording: list[Array] | None = None
    ) -> None:
        self._policy = policy
        self._simulator = simulator
        self._most = most
        self._recording = recording
        self.budget: Budget = 0.0
        self.steps = 0

    def begin(self, episodes: int, rng: np.random.Generator) -> "_ActorPlayer":
        self._actor = self._policy.start(self.budget, seed=int(rng.integers(2**32)))
        self._cost: Array | None = None
        return self

    def choose(self, rows: Array, allowed: Array) -> Array:
        if self.steps == self._most:
            raise _Stopped
        self.steps += 1
        actions = self._simulator.task.actions
        (observation,) = self._simulator.observations() or rows
        (extras,) = self._simulator.extras() or [{}]
        mask = actions.as_mask(allowed[0])
        action = self._actor.act(observation, mask, cost=self._cost, **extras)
        number = actions.number_of(action)
        if self._recording is not None:
            self._recording += [_seen(rows, allowed), number]
            seed_global_generators(self.steps)  # the user's code may have drawn from them
        return number

    def keep(self, running: Array, cost: Array) -> None:
        self._cost = cost[0]
        if self._recording is not None:
            self._recording.append(cost[0])


class _Replayer(Player):
    def __init__(self, recording: Iterator[Array]) -> None:
        self._recording = recording
        self.differs = False
        self.steps = 0

    def choose(self, rows: Array, allowed: Array) -> Array:
        self._compare(_seen(rows, allowed))
        self.steps += 1
        seed_global_generators(self.steps)
        return next(self._recording)

    def keep(self, running: Array, cost: Array) -> None:
        self._compare(cost[0])

    def _compare(self, entry: Array) -> None:
        recorded = next(self._recording, None)
        self.differs = recorded is not None and not is_same([recorded], [entry])
        if recorded is None or self.differs:
            raise _Stopped


def _seen(rows: Array, allowed: Array) -> Array:
    return np.concatenate([rows[0], allowed[0]])

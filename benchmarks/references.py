"""The best known frontiers of corridors and slot filling, for any of their settings.

Every point is a policy measured in simulation, so a frontier is a little below the optimum, never
above it by more than sampling error. `python -m benchmarks.references` prints them.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse, special

from benchmarks.size import sized
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.data.transitions import concatenate
from rl.envs.base import Environment
from rl.envs.tasks import corridors, slot_filling
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.slot_filling import SLOTS, SlotFilling
from rl.evidence.simulator.episodes import episode_totals
from rl.learners.fitted.mftq import Mftq
from rl.learners.problem import Problem
from rl.models.features import fit_features
from rl.ops.mixture import upper_hull
from rl.rollouts.players import Player, RandomPlayer, Strategy, at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

POINTS_PER_CELL, ANGLES = 20, 41
EPISODES = 100_000


def best_known(env: Environment) -> Reference:
    if isinstance(env, Corridors):
        return _measured(env, _grid_policies(env))
    assert isinstance(env, SlotFilling)
    beliefs = Beliefs(env.error_rate, env.hangup)
    return _measured(beliefs, _belief_policies(beliefs))


def _measured(env: Environment, strategies: list[Strategy]) -> Reference:
    means = []
    episodes = sized(EPISODES, 20)
    with Runner(env) as runner:
        for strategy in strategies:
            chunks = runner.play(
                strategy, episodes, 0, partial(episode_totals, (1.0, 1.0), runner.task, None, None)
            )
            means.append([sum(c[key].sum() for c in chunks) for key in ("cost", "reward")])
    cost, reward = np.array(means).T / episodes
    corners = upper_hull(cost, reward)
    return Reference(
        "best known", tuple(zip(cost[corners].tolist())), tuple(reward[corners].tolist())
    )


_GRID = corridors.SIZE * POINTS_PER_CELL


def _grid_index(position: Array) -> Array:
    x, y = np.minimum((position * POINTS_PER_CELL).astype(int), _GRID - 1).T
    return x * _GRID[1] + y


class _TablePlayer(Player):
    def __init__(self, table: Array, episodes: int, rng: np.random.Generator) -> None:
        self._by_step = iter(table)

    def choose(self, rows: Array, allowed: Array) -> Array:
        return next(self._by_step)[_grid_index(rows)]

    def keep(self, running: Array, cost: Array) -> None:
        pass


def _grid_policies(env: Corridors) -> list[Strategy]:
    """Backward induction on a grid of positions, once for each multiplier."""
    points = (np.indices(tuple(_GRID)).reshape(2, -1).T + 0.5) / POINTS_PER_CELL
    n, cell = len(points), corridors.cell_of(points)
    turns = env.noise * special.ndtri((np.arange(ANGLES) + 0.5) / ANGLES)
    origins = np.arange(n).repeat(ANGLES)
    moves = []
    for action in range(len(corridors.MOVES)):
        ends = corridors.move(points[origins], np.full(len(origins), action), np.tile(turns, n))
        chances = np.full(len(origins), 1 / ANGLES), (origins, _grid_index(ends))
        moves.append(sparse.csr_array(chances, shape=(n, n)))
    strategies: list[Strategy] = []
    for multiplier in (0, *np.geomspace(30, 300, 12), 1e4):
        penalised = corridors.REWARD[cell] - multiplier * corridors.COST[cell]
        value, table = np.zeros(n), []
        for _ in range(corridors.HORIZON):
            q = np.array([move @ (penalised + value) for move in moves])
            q[corridors.STOP] = penalised
            value = q.max(axis=0)
            table.append(q.argmax(axis=0))
        strategies.append(partial(_TablePlayer, np.array(table[::-1])))
    return strategies


@dataclass(frozen=True)
class Beliefs(SlotFilling):
    """Slot filling for one who recalls the whole dialogue: the state is the exact posterior.

    Rewards and costs are their expectations, which keeps every mean and removes most noise.
    """

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.Box(0, 1, (2**SLOTS + SLOTS,), np.float32)

    @property
    def task(self) -> Task:
        return replace(super().task, max_cost=None, all_or_nothing=False)

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        belief = np.zeros((episodes, 2, 2, 2))
        belief[:, 0, 0, 0] = 1
        return belief

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        n, shift, spread = len(state), slot_filling.SCORE_SHIFT, slot_filling.SCORE_SPREAD
        summary, keypad = action == slot_filling.SUMMARISE, action > SLOTS
        z = rng.normal(np.where(rng.random(n) < self.error_rate, -shift, shift), spread)
        heard = special.expit(special.logit(1 - self.error_rate) + 2 * shift * z / spread**2)
        right, all_right = np.where(keypad, 1.0, heard), state[:, 1, 1, 1]
        belief = state.copy()
        for slot in range(SLOTS):
            asked = ~summary & ((action - 1) % SLOTS == slot)
            others = state[asked].sum(axis=1 + slot)
            chance = right[asked, None, None]
            belief[asked] = np.stack([others * (1 - chance), others * chance], axis=1 + slot)
        belief[summary, 1, 1, 1] = 0
        belief /= np.maximum(belief.sum(axis=(1, 2, 3), keepdims=True), 1e-12)
        reward, cost = slot_filling.SUCCESS_REWARD * all_right * summary, self.hangup * keypad
        return belief, reward, cost, rng.random(n) < all_right * summary + cost

    def observe(self, state: Array) -> Array:
        each = [state.take(1, axis=1 + slot).sum(axis=(1, 2)) for slot in range(SLOTS)]
        return np.column_stack([state.reshape(len(state), -1), *each])


def _belief_policies(env: Beliefs) -> list[Strategy]:
    """Fitted induction on twenty times a benchmark's data, and then on its own play as well."""
    learner = Mftq(
        multipliers=(0.0, *np.geomspace(20, 200, 8), 1e4),
        weight_decay=0.01,
        updates=sized(40_000, 10),
    )
    strategies: list[Strategy] = [RandomPlayer]
    chunks = []
    with Runner(env) as runner:
        for seed in range(2):
            for k, strategy in enumerate(strategies):
                episodes = sized(EPISODES, 100) // len(strategies)
                chunks += runner.play(strategy, episodes, 1 + 100 * seed + k, lambda batch: batch)
            batch = concatenate(chunks)
            problem = Problem(batch, fit_features(batch), seed)
            family = learner.fit_batch(problem).family
            strategies = [partial(at_setting, family, k) for k in range(len(family.knobs))]
    return strategies


def main() -> None:
    for task in Corridors(), SlotFilling():
        found = best_known(task)
        print(
            task, *(f"({c:.3f}, {r:.1f})" for (c,), r in zip(found.cost, found.reward, strict=True))
        )


if __name__ == "__main__":
    main()

"""Measuring every setting of a family in a simulator, all with the same luck."""

from functools import partial

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.families.base import Family
from rl.families.totals import under_limit
from rl.learners.goal import Goal
from rl.rollouts.checks import check_max_cost
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner
from rl.types import Array


def totals_of(
    runner: Runner, family: Family, episodes: int, seed: int, goal: Goal
) -> dict[str, Array]:
    """Each setting's `means` of reward, costs and steps, and the `worst` plain costs of any."""
    strategies = [partial(at_setting, family, setting) for setting in range(len(family.knobs))]
    digest = partial(_episode_totals, family.task, goal.gamma, goal.gamma_c)
    by_setting = runner.play_each(strategies, episodes, seed, digest)
    rows = [np.vstack(chunks) for chunks in by_setting]
    plain = 2 + family.task.cost_count
    return {
        "means": np.array([each[:, :plain].mean(axis=0) for each in rows]),
        "worst": np.vstack(rows)[:, plain:].max(axis=0),
    }


def _episode_totals(task: Task, gamma: float, gamma_c: float, batch: Transitions) -> Array:
    if task.risk:
        check_max_cost(batch.task, batch.totals(batch.cost))
    reward = batch.totals(batch.reward, gamma)
    costs = batch.totals(under_limit(task, batch).cost, gamma_c)
    return np.column_stack([reward, costs, np.bincount(batch.episode), batch.totals(batch.cost)])

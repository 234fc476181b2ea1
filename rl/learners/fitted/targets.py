"""Bellman targets from a Q-function, for the fitted learners."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rl.learners.problem import Problem
from rl.learners.regression import Sample
from rl.models.features import blocks
from rl.models.q_function import QFunction
from rl.ops import bellman
from rl.ops.bellman import COST
from rl.ops.threads import each
from rl.types import Array


class Backup(NamedTuple):
    """How each head chooses among the actions of a state."""

    # From [n, actions, heads, 1 + costs] Q-values, masks and steps to [n, heads, 1 + costs].
    values: Callable[[Any, Any, Array], Any]
    penalties: Array | None = None  # for advantage learning, as `bellman.gap_penalties` gives them

    def __call__(self, q: Any, allowed: Any, step: Array) -> Any:
        return self.values(q, allowed, step)


def penalised_backup(multipliers: Array, gap_share: float, usual: Array) -> Backup:
    """Head k values a state by its action of greatest reward - multipliers[k] @ costs.

    `multipliers` is [heads, costs], and `usual` is [costs].
    """
    penalties = bellman.gap_penalties(multipliers, gap_share, usual) if gap_share else None
    return Backup(lambda q, mask, _: bellman.penalised_values(q, mask, multipliers), penalties)


def bellman_sample(problem: Problem, q: QFunction, backup: Backup, rows: Array) -> Sample:
    """The inputs of these rows, and their [rows, heads, 1 + costs] Bellman targets."""
    batch = problem.batch.take(rows)
    next_values = values_at(
        problem, q, backup, batch.next_observation, batch.next_allowed, batch.step + 1
    )
    targets = backed_up(problem, problem.outcomes(rows), next_values)
    inputs = problem.features(batch.observation, batch.step)
    sample = Sample(inputs, problem.features.time(batch.step), batch.action, targets)
    return with_wider_gaps(sample, q, backup, batch.allowed)


def backed_up(problem: Problem, outcomes: Any, next_values: Any) -> Any:
    """[n, heads, 1 + costs] targets from `Problem.outcomes`, as arrays or as tensors."""
    reward = outcomes[:, 0]
    costs = outcomes[:, 1:-1]
    ended = outcomes[:, -1]
    targets = bellman.targets(reward, costs, ended, next_values, problem.gamma, problem.gamma_c)
    # A network never gives exactly 0, and a large multiplier makes much of its noise. So what is
    # free aims below 0, where the clamp takes the noise away.
    for c, margin in enumerate(problem.below_zero):
        cost_targets = targets[..., COST + c]
        is_near_zero = (cost_targets >= 0) & (cost_targets < margin / 2)
        cost_targets[(costs[:, c, None] == 0) & is_near_zero] = -margin
    return targets


def with_wider_gaps(sample: Sample, q: QFunction, backup: Backup, allowed: Array) -> Sample:
    """Advantage learning: each target loses a share of its action's gap to the best, in place."""
    if backup.penalties is None:
        return sample
    for block in blocks(len(allowed), 8 * q.network.shape.outputs):
        estimates = q(sample.inputs[block], sample.time[block])
        best = backup(estimates, allowed[block], sample.time[block])
        taken = estimates[np.arange(len(estimates)), sample.action[block]]
        sample.targets[block] -= bellman.gap_losses(best, taken, backup.penalties)
    return sample


def values_at(
    problem: Problem, q: QFunction, backup: Backup, rows: Array, allowed: Array, step: Array
) -> Array:
    """[n, heads, 1 + costs]: the values of these observation rows, at these steps."""
    features = problem.features
    values = np.empty((len(rows), q.heads, q.signals), np.float32)

    def fill(block: slice) -> None:
        estimates = q(features(rows[block], step[block]), features.time(step[block]))
        values[block] = backup(estimates, allowed[block], step[block])

    each(fill, blocks(len(rows), 8 * max(features.width, q.network.shape.outputs)))
    return values


def start_values(problem: Problem, q: QFunction, backup: Backup) -> Array:
    """[heads, 1 + costs]: the mean value of the first states."""
    batch = problem.batch
    first = problem.first_rows
    values = values_at(
        problem, q, backup, batch.observation[first], batch.allowed[first], batch.step[first]
    )
    return values.mean(axis=0, dtype=np.float64)

"""Bellman targets from a Q-function, for the fitted learners."""

from collections.abc import Callable

import numpy as np

from rl.learners.base import Problem
from rl.learners.regression import Sample
from rl.nets.features import blocks
from rl.nets.q_function import QFunction
from rl.ops import bellman
from rl.ops.threads import each
from rl.types import Array

# From (q, allowed, step) at the next states to each head's (reward, cost) there: [n, heads, 2].
Backup = Callable[[Array, Array, Array], Array]


def penalised_backup(multipliers: Array) -> Backup:
    """Head k values a state by its action of greatest reward - multipliers[k] * cost."""
    return lambda q, allowed, _: bellman.penalised_values(q, allowed, multipliers)


def bellman_sample(
    problem: Problem, q: QFunction, backup: Backup, rows: Array, gap_share: float = 0.0
) -> Sample:
    """The inputs and the Bellman targets of these rows."""
    batch, features = problem.batch.take(rows), problem.features
    following = values_at(
        problem, q, backup, batch.next_observation, batch.next_allowed, batch.step + 1
    )
    reward, cost, ended = problem.outcomes(rows).T
    targets = bellman.targets(reward, cost, ended, following, problem.gamma, problem.gamma_c)
    inputs, time = features(batch.observation, batch.step), features.time(batch.step)
    return widened(Sample(inputs, time, batch.action, targets), q, backup, batch.allowed, gap_share)


def widened(sample: Sample, q: QFunction, backup: Backup, allowed: Array, share: float) -> Sample:
    """Advantage learning: each target loses a share of its action's gap to the best, in place."""
    for at in blocks(len(allowed) if share else 0, 8 * q.network.shape.outputs):
        now = q(sample.inputs[at], sample.time[at])
        best, taken = backup(now, allowed[at], sample.time[at]), sample.action[at]
        sample.targets[at] -= share * (best - now[np.arange(len(now)), taken])
    return sample


def values_at(
    problem: Problem,
    q: QFunction,
    backup: Backup,
    rows: Array,
    allowed: Array,
    step: Array,
) -> Array:
    """[n, heads, 2]: the backed-up values of these states."""
    features = problem.features
    values = np.empty((len(rows), q.heads, 2), np.float32)

    def fill(at: slice) -> None:
        estimates = q(features(rows[at], step[at]), features.time(step[at]))
        values[at] = backup(estimates, allowed[at], step[at])

    each(fill, blocks(len(rows), 8 * max(features.width, q.network.shape.outputs)))
    return values


def start_values(problem: Problem, q: QFunction, backup: Backup) -> Array:
    """Each head's (reward, cost), [heads, 2], averaged over first states."""
    batch, first = problem.batch, problem.first_rows
    values = values_at(
        problem, q, backup, batch.observation[first], batch.allowed[first], batch.step[first]
    )
    return values.mean(axis=0, dtype=np.float64)

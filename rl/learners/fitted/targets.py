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

BELOW_ZERO = 0.04  # as a share of a costly step's usual cost; set by hand on slot filling


class Backup(NamedTuple):
    """How each head chooses among the actions of a state."""

    # From (q, allowed, step) to each head's (reward, cost): [n, heads, 2].
    values: Callable[[Any, Any, Array], Any]
    penalties: Array | None = None  # for advantage learning, as `bellman.gap_penalties` gives them

    def __call__(self, q: Any, allowed: Any, step: Array) -> Any:
        return self.values(q, allowed, step)


def penalised_backup(multipliers: Array, gap_share: float, usual: Array) -> Backup:
    """Head k values a state by its action of greatest reward - multipliers[k] * cost."""
    penalties = bellman.gap_penalties(multipliers, gap_share, usual) if gap_share else None
    return Backup(lambda q, mask, _: bellman.penalised_values(q, mask, multipliers), penalties)


def bellman_sample(problem: Problem, q: QFunction, backup: Backup, rows: Array) -> Sample:
    """The inputs and the Bellman targets of these rows."""
    batch, features = problem.batch.take(rows), problem.features
    following = values_at(
        problem, q, backup, batch.next_observation, batch.next_allowed, batch.step + 1
    )
    targets = backed_up(problem, problem.outcomes(rows), following)
    inputs, time = features(batch.observation, batch.step), features.time(batch.step)
    return widened(Sample(inputs, time, batch.action, targets), q, backup, batch.allowed)


def backed_up(problem: Problem, outcomes: Any, following: Any) -> Any:
    """Targets from `Problem.outcomes` and the next states' values, as arrays or as tensors."""
    reward, costs, ended = outcomes[:, 0], outcomes[:, 1:-1], outcomes[:, -1]
    targets = bellman.targets(reward, costs, ended, following, problem.gamma, problem.gamma_c)
    if problem.expected is not None:
        # A network never gives exactly 0, and a large multiplier makes much of its noise. So what
        # is free aims below 0, where the clamp takes the noise away.
        for c, margin in enumerate((BELOW_ZERO * problem.usual_step_costs).tolist()):
            own = targets[..., COST + c]
            own[(costs[:, c, None] == 0) & (own < margin / 2) & (own >= 0)] = -margin
    return targets


def widened(sample: Sample, q: QFunction, backup: Backup, allowed: Array) -> Sample:
    """Advantage learning: each target loses a share of its action's gap to the best, in place."""
    for at in blocks(0 if backup.penalties is None else len(allowed), 8 * q.network.shape.outputs):
        now = q(sample.inputs[at], sample.time[at])
        best, taken = backup(now, allowed[at], sample.time[at]), sample.action[at]
        sample.targets[at] -= bellman.gap_losses(
            best, now[np.arange(len(now)), taken], backup.penalties
        )
    return sample


def values_at(
    problem: Problem, q: QFunction, backup: Backup, rows: Array, allowed: Array, step: Array
) -> Array:
    """[n, heads, 2]: the backed-up values of these states."""
    features = problem.features
    values = np.empty((len(rows), q.heads, q.signals), np.float32)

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

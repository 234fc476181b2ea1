"""What each logged step shows of a model's error, in units of a policy's totals.

A step's error is its reward or cost less the model's, plus the value of its next observation less
that of the model's. Summed over the policy's own steps, these make up the error of its total.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.evidence.limits import derived_step_costs, shown_total
from rl.evidence.sequential.imagined import Steps
from rl.models.descent import descended
from rl.models.dynamics.steps import StepModel, is_at_horizon, redrawn
from rl.models.features import Features
from rl.models.network import Network
from rl.types import Array

DRAWS = 8  # of what follows each step, over all the models that predict it


@dataclass(frozen=True)
class Values:
    """Each policy's totals to come, as its imagined steps show them."""

    task: Task  # the policies'
    features: Features
    network: Network
    baseline: Array  # [times, policies, 1 + costs]
    scale: Array  # [policies, 1 + costs]

    @classmethod
    def fit(
        cls, task: Task, features: Features, steps: Steps, updates: int, rng: np.random.Generator
    ) -> Self:
        count, signals = steps.policy.max() + 1, steps.to_come.shape[1]
        time = features.time(steps.step)
        # A cubic in time takes out most of the spread, which the network then need not learn.
        curve = np.vander(np.linspace(-1, 1, features.steps), min(4, features.steps))
        baseline = np.empty((features.steps, count, signals))
        scale = np.empty((count, signals))
        for k in range(count):
            own = steps.policy == k
            fit = np.linalg.lstsq(curve[time[own]], steps.to_come[own], rcond=1e-3)[0]
            baseline[:, k] = curve @ fit
            scale[k] = (steps.to_come[own] - baseline[time[own], k]).std(axis=0)
        units = np.where(scale > 0, scale, 1)[steps.policy]
        targets = ((steps.to_come - baseline[time, steps.policy]) / units).astype(np.float32)

        def squared_error(outputs: Array, rows: Array) -> tuple[float, Array]:
            own = np.arange(len(rows)), steps.policy[rows]
            gradient = np.zeros((len(rows), count, signals), np.float32)
            gradient[own] = outputs.reshape(gradient.shape)[own] - targets[rows]
            return np.square(gradient[own]).sum() / 2, gradient.reshape(outputs.shape)

        seen = features(steps.observation, steps.step), shown_total(task, steps.cost_so_far)
        outputs = count * signals
        network = descended(np.hstack(seen), steps.episode, outputs, squared_error, updates, rng)
        return cls(task, features, network, baseline.astype(np.float32), scale.astype(np.float32))

    def __call__(self, rows: Array, step: Array, cost_so_far: Array) -> Array:
        """[n, policies, 1 + costs]."""
        inputs = np.hstack([self.features(rows, step), shown_total(self.task, cost_so_far)])
        values = self.network(inputs).reshape(len(rows), *self.scale.shape)
        return np.asarray(values * self.scale + self.baseline[self.features.time(step)])


def step_errors(
    logs: Transitions,
    cost_so_far: Array,
    values: Values,
    discounts: Array,
    models: Sequence[StepModel],
    left_out: Array,
    rng: np.random.Generator,
) -> Array:
    """[n, policies, 1 + costs]. Each step is predicted by the models that did not learn from it.

    `left_out` is [models, at least n], and `cost_so_far` is [n, 1] under a limit and else [n, 0].
    """

    def worth(rows: Array, signals: Array, following: Array, ended: Array) -> Array:
        cost, after = derived_step_costs(values.task, cost_so_far[rows], signals[:, 1:])
        later = values(following, logs.step[rows] + 1, after)
        later *= np.outer(~ended, discounts)[:, None]
        later += np.column_stack([signals[:, 0], cost])[:, None]
        return later

    errors = worth(np.arange(len(logs)), logs.signals, logs.next_observation, logs.ended)
    left_out = left_out[:, : len(logs)]
    each = -(-DRAWS // left_out[:, 0].sum())
    for model, is_unseen in zip(models, left_out, strict=True):
        rows = np.flatnonzero(is_unseen)
        unseen = logs.take(rows)
        for _ in range(each if len(rows) else 0):
            drawn = redrawn(model, unseen, rng)
            signals = drawn.signals if values.task.risk else drawn.expected_signals
            ended = drawn.ended | is_at_horizon(unseen, unseen.step)
            errors[rows] -= worth(rows, signals, drawn.rows, ended) / (each * left_out[:, 0].sum())
    return errors

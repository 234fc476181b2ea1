"""What each logged step shows of a model's error, in units of a policy's totals.

A step's error is its reward or cost less the model's, plus the value of its next observation less
that of the model's. Summed over the policy's own steps, these make up the error of its total.
"""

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


@dataclass(frozen=True)
class StepErrors:
    """It finds the errors of any model on these logs."""

    logs: Transitions
    cost_so_far: Array  # [n, 1] under a limit, and otherwise [n, 0]
    values: Values
    discounts: Array

    def real(self) -> Array:
        """[n, policies, 1 + costs]: what each step brought, with the value of what followed."""
        logs = self.logs
        return self._worth(logs.signals, logs.next_observation, logs.ended)

    def predicted(self, model: StepModel, rng: np.random.Generator) -> Array:
        """The same for one draw from the model."""
        drawn = redrawn(model, self.logs, rng)
        signals = drawn.signals if self.values.task.risk else drawn.expected_signals
        ended = drawn.ended | is_at_horizon(self.logs, self.logs.step)
        return self._worth(signals, drawn.rows, ended)

    def _worth(self, signals: Array, following: Array, ended: Array) -> Array:
        cost, after = derived_step_costs(self.values.task, self.cost_so_far, signals[:, 1:])
        later = self.values(following, self.logs.step + 1, after)
        later *= np.outer(~ended, self.discounts)[:, None]
        later += np.column_stack([signals[:, 0], cost])[:, None]
        return later

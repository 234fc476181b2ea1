"""Fitted-Q evaluation: what a family's policies are worth, from logs that it did not train on.

Each refit starts from new weights and a bootstrap resample of the episodes, so the spread over
refits holds both the luck of the logs and the error of fitting. It does not hold their common
bias.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.transitions import Transitions
from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.fitted import MIN_UPDATES_PER_ITERATION, steps_that_matter
from rl.learners.regression import Regression, Sample, Training
from rl.nets.features import blocks
from rl.nets.q_function import QFunction
from rl.nets.q_training import Descent
from rl.nets.schedule import decay
from rl.ops.seeds import stream
from rl.policy.families import Choice, Family

HIDDEN, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = (64, 64, 64), 256, 3e-3, 0.02
TRACE = 1.0
OD = 0
from dataclasses import replace

from rl.learners.outcomes import *

MAX_FLOATS = 2**24  # bounds the episodes that one estimate uses


@dataclass(frozen=True)
class Evaluator:
    family: Family
    batch: Transitions
    gamma: float
    gamma_c: float
    updates: int

    def starts(self, knob: Array) -> Choice:
        """The first choice of each episode, given its knob."""
        return self.family.choice(*self.first_states, knob)

    @cached_property
    def first_states(self) -> tuple[Array, Array]:
        """The family's own values at each episode's start, and the actions that it may take."""
        first = self.batch.take(self.batch.step == 0)
        return self.family.look(first.observation, first.step, first.allowed)

    def refit(self, seed: int) -> tuple[Array, Array]:
        """Values at each episode's start, [episodes, actions, heads, 2], and its weight."""
        batch, features, rng = self.batch, self.family.features, stream(seed, "refit")
        drawn = np.bincount(
            rng.integers(batch.episodes, size=batch.episodes), minlength=batch.episodes
        )
        rows = np.arange(len(batch)).repeat(drawn[batch.episode])
        problem = Problem(batch, features, seed, self.gamma, self.gamma_c)
        training = Training(
            HIDDEN, "silu", Descent("adamw", WEIGHT_DECAY, "mse", "cpu"), BATCH_SIZE, None
        )
        if OD:
            problem = replace(problem, expected=expected_outcomes(problem, rows, OD, 3000, rng))
            rows = rows[problem.usable[rows]]
        self.__dict__["problem"] = problem
        model = Regression(problem, self.family.heads, training, rng)
        inputs, time = features(batch.observation, batch.step), features.time(batch.step)
        iterations = steps_that_matter(problem) + 5
        updates = max(MIN_UPDATES_PER_ITERATION, self.updates // iterations)
        for rates in LEARNING_RATE * decay(iterations * updates).reshape(iterations, updates):
            targets = self._targets(model.q_function())
            sample = Sample(inputs[rows], time[rows], batch.action[rows], targets[rows])
            model.recentre(sample, share=rates[0] / LEARNING_RATE)
            model.fit(sample, rates, rng)
        q, first = model.q_function(), batch.step == 0
        values = q.unclamped(inputs[first], time[first]).reshape(batch.episodes, -1, q.heads, 2)
        ok = first & problem.usable
        values[batch.episode[ok], batch.action[ok]] = self._targets(q)[ok]
        return values, drawn / batch.episodes

    @cached_property
    def _next_choices(self) -> Choice:
        """What each head goes on to choose at each next state: arrays of [n, heads]."""
        batch, family = self.batch, self.family
        shape = len(batch), family.heads
        choices = Choice(
            np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape, np.float32)
        )
        for at in blocks(len(batch), 8 * len(batch.task.actions) * family.heads):
            step = batch.step[at]
            q, allowed = family.look(batch.next_observation[at], step + 1, batch.next_allowed[at])
            for head in range(family.heads):
                knob = family.handed_on(np.full(len(q), head), step)
                for column, values in zip(choices, family.choice(q, allowed, knob), strict=True):
                    column[at, head] = values
        return choices

    def _targets(self, q: QFunction) -> Array:
        """Tree backup: where the logs go on as the policy would, their outcome replaces `q`."""
        from rl.ops import kernels

        batch, features = self.batch, self.family.features
        targets = np.empty((len(batch), q.heads, 2), np.float32)
        o = self.problem.outcomes(slice(None)).astype(float)
        signals = o[:, :2].copy()
        discounts = np.outer(1 - o[:, 2], [self.gamma, self.gamma_c])
        next_action = np.where(
            batch.last | ~np.roll(self.problem.usable, -1), -1, np.roll(batch.action, -1)
        )
        for at in reversed(list(blocks(len(batch), 8 * q.network.shape.outputs))):
            step = batch.step[at] + 1
            following = q.unclamped(features(batch.next_observation[at], step), features.time(step))
            kernels.tree_backup(
                following.reshape(len(step), -1, 2),
                *(column[at] for column in (*self._next_choices, signals, discounts, next_action)),
                targets[at.start :],
                TRACE,
            )
        return targets

"""Fitted-Q evaluation: what a family's policies are worth, from logs that it did not train on.

Each refit starts from new weights and a bootstrap resample of the episodes, so the spread over
refits holds both the luck of the logs and the error of fitting. It does not hold their common
bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.learners.base import Problem
from rl.learners.fitted.iteration import MIN_UPDATES_PER_ITERATION, REUSE, effective_horizon
from rl.learners.regression import Regression, RegressionSettings, Sample
from rl.nets.features import Features, blocks, fit_features
from rl.nets.q_function import QFunction
from rl.nets.q_training import OptimizerSettings
from rl.nets.schedule import decay
from rl.ops import bellman
from rl.ops.seeds import stream
from rl.policy.families.base import Family
from rl.policy.families.q_values import Choice, ValueFamily, with_q_values
from rl.progress import Progress
from rl.types import Array

# These were set by hand on scripted logs of corridors and slot filling.
LEARNING_RATES = (4e-3, 1e-2)  # each refit draws its own, so their spread holds this choice too
# More decay would narrow the intervals, but bias the estimates by more than that.
TRAINING = RegressionSettings(
    (64, 64, 64), "silu", OptimizerSettings("adamw", 0.02, "mse", "cpu"), 256, None
)
STRETCH = 32  # consecutive rows, where an iteration cannot use all
MAX_ROW_HEADS = 2**24
MAX_STARTS = 10_000


@dataclass(frozen=True)
class _SampledChoices:
    """A family that has no Q-values, seen as one with a head for each knob setting."""

    family: Family
    features: Features

    @property
    def knobs(self) -> Array:
        return self.family.knobs

    @property
    def heads(self) -> int:
        return len(self.knobs)

    def next_knob(self, head: Array, step: Array | int) -> Array:
        return self.knobs[head]

    def choices(
        self, rows: Array, step: Array, allowed: Array, knobs: Sequence[Array]
    ) -> list[Choice]:
        """One draw of its action stands in for the action's distribution."""
        rng, found = np.random.default_rng(0), []
        for knob in knobs:
            point = np.empty(len(rows), int)
            for time in np.unique(step).tolist():
                own = step == time
                memory = self.family.blank_memory(int(own.sum()))
                action, after = self.family.act(
                    rows[own], time, allowed[own], knob[own], memory, rng
                )
                if memory.size or not np.isin(after, self.knobs).all():
                    raise InputError(
                        "A policy with a memory cannot be judged from logs. Use a simulator."
                    )
                point[own] = action * self.heads + (after[:, None] == self.knobs).argmax(axis=1)
            found.append(Choice(point, point, np.zeros(len(rows))))
        return found


@dataclass(frozen=True)
class Evaluator:
    family: ValueFamily | _SampledChoices
    batch: Transitions
    updates: int

    def estimates(
        self,
        starts: list[Choice],
        discounts: tuple[float, float],
        refits: int,
        seed: int,
        checkpoints: Checkpoints,
    ) -> Array:
        """[refits, starts, 2]: the mean (reward, cost) of episodes that begin in each way."""
        problem = Problem(self.batch, self.family.features, seed, *discounts)
        progress, found = Progress("refits", refits), []
        for i in range(refits):
            name = f"refit {i} {discounts}"
            if not (saved := checkpoints.load(name)):
                saved = {"means": self._refit(problem, starts, stream(seed, "refit", i))}
                checkpoints.save(name, saved)
            found.append(saved["means"])
            progress.advance()
        return np.array(found)

    def setting_starts(self) -> list[Choice]:
        """Each knob setting's first choice in every episode."""
        first = self.batch.take(self._firsts)
        knobs = [np.full(len(first), knob) for knob in self.family.knobs]
        return self.family.choices(first.observation, first.step, first.allowed, knobs)

    def raw_start(self, budget: float) -> Choice:
        """The first choice of a policy that trusts the network's own cost estimate."""
        family, first = self.family, self.batch.take(self._firsts)
        assert not isinstance(family, _SampledChoices)
        q, allowed = family.values_and_mask(first.observation, first.step, first.allowed)
        *knobs, p_high = family.knobs_within(q, allowed, np.full(len(q), budget))
        low, high = (family.choice(q, allowed, knob) for knob in knobs)
        # A family mixes either two knobs or two points under one knob, and never both.
        return Choice(low.low, high.high, p_high + low.p_high)

    @cached_property
    def _firsts(self) -> Array:
        return np.flatnonzero(self.batch.step == 0)[:MAX_STARTS]

    def _refit(self, problem: Problem, starts: list[Choice], rng: np.random.Generator) -> Array:
        batch, features = self.batch, self.family.features
        drawn = rng.multinomial(batch.episodes, np.full(batch.episodes, 1 / batch.episodes))
        model = Regression(problem, self.family.heads, TRAINING, rng)
        iterations = effective_horizon(problem) + 5
        updates = max(MIN_UPDATES_PER_ITERATION, self.updates // iterations)
        rate = rng.uniform(*LEARNING_RATES)
        for rates in rate * decay(iterations * updates).reshape(iterations, updates):
            rows = _stretches(len(batch), updates * TRAINING.batch_size // REUSE, rng)
            if not (copies := drawn[batch.episode[rows]]).any():
                continue
            targets = self._targets(problem, model.q_function(), rows).repeat(copies, axis=0)
            seen = batch.take(rows.repeat(copies))
            inputs = features(seen.observation, seen.step)
            sample = Sample(inputs, features.time(seen.step), seen.action, targets)
            model.recentre(sample, share=rates[0] / rate)
            model.fit(sample, rates, rng)

        q, first = model.q_function(), batch.take(self._firsts)
        values = q.unclamped(features(first.observation, first.step), first.step)
        values = values.reshape(len(first), -1, q.heads, 2)
        rows = np.flatnonzero(batch.episode < len(first))
        values[first.episode, first.action] = self._targets(problem, q, rows)[self._firsts]
        weights = drawn[: len(first)] / drawn[: len(first)].sum()
        return np.array([weights @ start.expected(values) for start in starts]).clip(*q.limits)

    @cached_property
    def _next_choices(self) -> Choice:
        """What each head goes on to choose at each next state: arrays of [n, heads]."""
        batch, family = self.batch, self.family
        shape = len(batch), family.heads
        choices = Choice(*(np.empty(shape, kind) for kind in (np.int32, np.int32, np.float32)))
        for at in blocks(len(batch), 8 * len(batch.task.actions) * family.heads):
            step = batch.step[at]
            knobs = [
                family.next_knob(np.full(len(step), head), step) for head in range(family.heads)
            ]
            found = family.choices(
                batch.next_observation[at], step + 1, batch.next_allowed[at], knobs
            )
            for head, choice in enumerate(found):
                for column, values in zip(choices, choice, strict=True):
                    column[at, head] = values
        return choices

    def _targets(self, problem: Problem, q: QFunction, rows: Array) -> Array:
        """Tree backup: where the logs go on as the policy would, their outcome replaces `q`."""
        own, features = self.batch.take(rows), self.family.features
        targets = np.empty((len(own), q.heads, 2), np.float32)
        signals = np.column_stack([own.reward, own.cost])
        discounts = np.outer(~own.ended, [problem.gamma, problem.gamma_c])
        goes_on = ~own.last & (np.diff(rows, append=0) == 1)
        next_action = np.where(goes_on, np.roll(own.action, -1), -1)
        for at in reversed(list(blocks(len(own), 8 * q.network.shape.outputs))):
            step = own.step[at] + 1
            following = q.unclamped(features(own.next_observation[at], step), features.time(step))
            bellman.tree_backup(
                following.reshape(len(step), -1, 2),
                [column[rows[at]] for column in self._next_choices],
                signals[at],
                discounts[at],
                next_action[at],
                targets[at.start :],
            )
        return targets


def evaluator_for(family: Family, batch: Transitions, updates: int) -> Evaluator:
    """It uses the first episodes, as many as it can hold, so their order must be random."""
    choosing = with_q_values(family) or _SampledChoices(family, fit_features(batch))
    episodes = max(1, batch.episode[min(len(batch), MAX_ROW_HEADS // choosing.heads) - 1] + 1)
    return Evaluator(choosing, batch.take(batch.episode < episodes), updates)


def _stretches(rows: int, wanted: int, rng: np.random.Generator) -> Array:
    if rows <= wanted:
        return np.arange(rows)
    firsts = STRETCH * np.sort(rng.choice(-(-rows // STRETCH), wanted // STRETCH, replace=False))
    taken = (firsts[:, None] + np.arange(STRETCH)).ravel()
    return taken[taken < rows]

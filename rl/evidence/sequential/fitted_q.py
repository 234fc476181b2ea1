"""Fitted-Q evaluation: what a family's policies are worth, from logs that it did not train on.

It is the second opinion beside the doubly robust estimate. Each refit starts from new weights and
a bootstrap resample of the episodes, so the spread over refits holds both the luck of the logs and
the error of fitting. It does not hold their common bias.
"""

from dataclasses import dataclass

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.evidence.choices import LoggedChoices
from rl.families.q_values import Choice
from rl.learners.fitted.iteration import FittedQ, effective_horizon
from rl.learners.problem import Problem
from rl.learners.regression import Regression, RegressionSettings, Sample
from rl.models.features import blocks
from rl.models.q_function import QFunction
from rl.models.schedule import decay
from rl.models.training import OptimizerSettings
from rl.ops import bellman
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array

# These were set by hand on scripted logs of corridors and slot filling.
LEARNING_RATES = (4e-3, 1e-2)  # each refit draws its own, so their spread holds this choice too
# More decay would narrow the intervals, but bias the estimates by more than that.
TRAINING = RegressionSettings(
    (64, 64, 64), "silu", OptimizerSettings("adamw", 0.02, "mse", "cpu"), 256, None
)
STRETCH = 32  # consecutive rows, where an iteration cannot use all
MAX_STARTS = 10_000


@dataclass(frozen=True)
class FittedEvaluation:
    choices: LoggedChoices
    updates: int

    def estimates(
        self,
        starts: Choice,
        discounts: tuple[float, float],
        refits: int,
        seed: int,
        checkpoints: Checkpoints,
    ) -> Array:
        """[refits, starts, 1 + costs]: the mean totals of episodes that begin in each way."""
        problem = Problem(self.choices.batch, self.choices.features, seed, *discounts)
        progress, found = Progress("refits", refits), []
        for i in range(refits):
            name = f"refit {i} {discounts}"
            if not (saved := checkpoints.load(name)):
                saved = {"means": self._refit(problem, starts, stream(seed, "refit", i))}
                checkpoints.save(name, saved)
            found.append(saved["means"])
            progress.advance()
        return np.array(found)

    def _refit(self, problem: Problem, starts: Choice, rng: np.random.Generator) -> Array:
        batch, features = self.choices.batch, self.choices.features
        drawn = rng.multinomial(batch.episodes, np.full(batch.episodes, 1 / batch.episodes))
        model = Regression(problem, self.choices.heads, TRAINING, rng)
        iterations = effective_horizon(problem) + 5
        updates = max(FittedQ.tuning.least_updates, self.updates // iterations)
        rate = rng.uniform(*LEARNING_RATES)
        for rates in rate * decay(iterations * updates).reshape(iterations, updates):
            rows = _stretches(
                len(batch), updates * TRAINING.batch_size // FittedQ.tuning.target_reuse, rng
            )
            if not (copies := drawn[batch.episode[rows]]).any():
                continue
            targets = self._targets(problem, model.q_function(), rows).repeat(copies, axis=0)
            seen = batch.take(rows.repeat(copies))
            inputs = features(seen.observation, seen.step)
            sample = Sample(inputs, features.time(seen.step), seen.action, targets)
            model.recentre(sample, share=rates[0] / rate)
            model.fit(sample, rates, rng)

        q, first = model.q_function(), self.choices.first.take(np.s_[:MAX_STARTS])
        values = q.unclamped(features(first.observation, first.step), first.step)
        values = values.reshape(len(first), -1, q.heads, q.signals)
        rows = np.flatnonzero(batch.episode < len(first))
        targets = self._targets(problem, q, rows)
        values[first.episode, first.action] = targets[batch.step[rows] == 0]
        each = Choice(*(column[: len(first)] for column in starts)).expected(values)
        return np.average(each, axis=0, weights=drawn[: len(first)]).clip(*q.limits)

    def _targets(self, problem: Problem, q: QFunction, rows: Array) -> Array:
        """Tree backup: where the logs go on as the policy would, their outcome replaces `q`."""
        own, features = self.choices.batch.take(rows), self.choices.features
        targets = np.empty((len(own), q.heads, q.signals), np.float32)
        signals = own.signals
        discounts = np.outer(~own.ended, problem.discounts)
        goes_on = ~own.last & (np.diff(rows, append=0) == 1)
        next_action = np.where(goes_on, np.roll(own.action, -1), -1)
        for at in reversed(list(blocks(len(own), 8 * q.network.shape.outputs))):
            step = own.step[at] + 1
            following = q.unclamped(features(own.next_observation[at], step), features.time(step))
            choices = tuple(column[rows[at]] for column in self.choices.following)
            logged = signals[at], discounts[at], next_action[at]
            points = following.reshape(len(step), -1, q.signals)
            bellman.tree_backup(points, choices, *logged, targets[at.start :])
        return targets


def _stretches(rows: int, wanted: int, rng: np.random.Generator) -> Array:
    if rows <= wanted:
        return np.arange(rows)
    firsts = STRETCH * np.sort(rng.choice(-(-rows // STRETCH), wanted // STRETCH, replace=False))
    taken = (firsts[:, None] + np.arange(STRETCH)).ravel()
    return taken[taken < rows]

"""A policy's totals from logs, by a model and the model's errors (Kallus and Uehara, 2020).

    fit models of the steps, each on a random two thirds of the episodes
    play the policy in each, from the logged starts and with the logged exogenous columns
    weigh each logged step by how much more often the policy takes one like it
    add the weighted sum of the models' errors on the steps that they did not learn from

It is right if either the models or the weights are. Its doubt holds the luck of the episodes, the
spread between the models, and a share of any correction that was more than luck.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.evidence.sequential.correction import Correction
from rl.evidence.sequential.errors import Values, step_errors
from rl.evidence.sequential.imagined import Imagined, Policies, Steps
from rl.evidence.sequential.weights import Samples, Weights, as_classified, for_the_past
from rl.models.dynamics.of_logs import Modelling
from rl.models.dynamics.overlap import Overlap, Sample
from rl.models.dynamics.steps import StepModel
from rl.ops.bellman import COSTS
from rl.ops.clusters import Sampling
from rl.ops.seeds import derive, stream
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
DOUBTED_SHARE = 0.5  # of a correction beyond its luck, and of what unknown steps bring
# The spread between models holds the luck that their errors do, and some of the fitting's own.
ALREADY_COUNTED = 1.5
COUNTED_IN_CELLS = 4.0  # for a cost, whose doubt takes reward from the dial; cells are noisier
LEAST_UNITS = 6  # with fewer, the models leave out episodes, so that each still sees every unit
MOST_ERRORS = 2**24  # logged steps times policies times signals, which bounds the memory
UNKNOWN = "unknown_steps"


class Effort(NamedTuple):
    """How much work an estimate may take."""

    refits: int
    updates: int  # of each network
    imagined_steps: int  # over all policies and refits


@dataclass(frozen=True)
class Estimates:
    """Those of some policies. Arrays are [policies, 1 + costs] unless they say otherwise."""

    fitted: Array  # [refits, policies, 1 + costs], by the models alone
    correction: Array
    correction_error: Array  # its standard error
    influence: Array  # [units, policies, 1 + costs]; the root of their squares is the luck
    doubt: Array  # a standard error for what lies beyond that luck
    incident: Array  # what one more surprise would change
    uncovered: Array  # [policies]: the share of steps that the logs do not know
    beyond: Array  # [policies]: that of the steps outside their range
    effective_episodes: Array  # [policies]: how many the weights are worth
    unknown_steps: Steps  # a sample of those

    @classmethod
    def load(cls, arrays: Mapping[str, Array]) -> Self:
        own = {name: array for name, array in arrays.items() if name in cls.__annotations__}
        return cls(**own, unknown_steps=Steps(**under(UNKNOWN, arrays)))

    def arrays(self) -> dict[str, Array]:
        own = {name: value for name, value in vars(self).items() if name != UNKNOWN}
        return own | nested(UNKNOWN, self.unknown_steps._asdict())

    @property
    def mean(self) -> Array:
        return np.asarray(self.fitted.mean(axis=0) + self.correction)

    @property
    def error(self) -> Array:
        """The whole standard error."""
        return np.hypot(np.linalg.norm(self.influence, axis=0), self.doubt)

    @property
    def sure_correction(self) -> Array:
        """The correction, shrunk by as much as may be luck."""
        squares = np.square(self.correction)
        kept = 1 - np.square(self.correction_error) / np.where(squares > 0, squares, np.inf)
        return np.asarray(self.correction * kept.clip(0))


@dataclass(frozen=True)
class Estimator:
    """Its models are fitted on all the logs. They replay, and are tested on, the first episodes."""

    task: Task  # the policies'
    modelling: Modelling
    logs: Transitions  # in random order
    episodes: int  # how many of them are judged by
    effort: Effort
    seed: int
    earlier: Transitions | None = None  # other episodes, which the policies may have learned from

    @cached_property
    def judged(self) -> Transitions:
        return self.logs.take(self.logs.episode < self.episodes)

    @cached_property
    def left_out(self) -> Array:
        """[refits, steps]: those that each model does not learn from, a third of the units."""
        logs, refits = self.logs, self.effort.refits
        unit = np.unique(logs.episode if logs.unit is None else logs.unit, return_inverse=True)[1]
        if unit.max() < LEAST_UNITS:
            unit = logs.episode
        rng, count = stream(self.seed, "left out"), unit.max() + 1
        # Each run of so many units is shared evenly among the models, in a new order.
        orders = rng.permuted(np.tile(np.arange(refits), (count // refits + 1, 1)), axis=1)
        turns = (orders[:, None] + np.arange(refits)[:, None]) % refits
        return np.isin(turns.reshape(-1, refits)[unit].T, range(max(1, refits // 3)))

    @cached_property
    def models(self) -> Sequence[StepModel]:
        rng, updates = stream(self.seed, "refits"), self.effort.updates
        return [
            self.modelling.fitted(self.logs, updates, rng, ~each, refit=k)
            for k, each in enumerate(self.left_out)
        ]

    def imagined(self, policies: Policies, discounts: Array) -> Imagined:
        steps, seed = self.effort.imagined_steps, derive(self.seed, "imagined")
        return Imagined.of(policies, self.task, self.models, self.judged, discounts, steps, seed)

    def estimates(self, policies: Policies, discounts: Array) -> Estimates:
        imagined = self.imagined(policies, discounts)
        weights, correction = self._corrected(imagined, discounts)
        totals = imagined.totals.transpose(0, 2, 1, 3)
        played = totals.mean(axis=0)
        of_starts = (played - played.mean(axis=0)) / len(played)

        error = np.linalg.norm(by_unit(self.judged, correction.luck), axis=0)
        # As in the delete-d jackknife, since the models share most of their episodes.
        between = _variance_between(totals / len(played)) * (1 / self.left_out.mean() - 1)
        in_doubt = DOUBTED_SHARE * imagined.lengths
        variances = (
            self._beyond_luck(between, error),
            DOUBTED_SHARE**2 * (np.square(correction.by_weights) - np.square(error)).clip(0),
            np.square(correction.for_the_past),
            self._beyond_luck(np.square(self._gaps(policies, imagined, discounts)), error),
            np.square(in_doubt * weights.uncovered[:, None] * correction.typical_error),
            np.square(in_doubt * _owed_to(weights.is_unknown, imagined.steps)),
        )
        return Estimates(
            fitted=totals.mean(axis=1),
            correction=correction.by_weights + correction.for_the_past,
            correction_error=error,
            influence=by_unit(self.judged, _summed(of_starts, correction.luck)),
            doubt=np.sqrt(np.sum(variances, axis=0)),
            incident=np.maximum(correction.surprise, _skewed_part(of_starts)),
            uncovered=weights.uncovered,
            beyond=weights.beyond,
            effective_episodes=weights.effective_episodes,
            unknown_steps=Steps(*(column[weights.is_unknown] for column in imagined.steps)),
        )

    def _beyond_luck(self, variance: Array, error: Array) -> Array:
        """What is left of a variance between models, beside the error of the correction."""
        counted = np.full(error.shape[1], ALREADY_COUNTED)
        if self.modelling.uses_cells:
            counted[COSTS] = COUNTED_IN_CELLS
        return np.asarray((variance - counted * np.square(error)).clip(0))

    def _gaps(self, policies: Policies, imagined: Imagined, discounts: Array) -> Array:
        """What the earlier episodes would change in a model of cells.

        A policy may rely on a rare step that only they show. Cells then lend it an ordinary one,
        too seldom for the weights to notice. They flatter the policy, so they only add doubt.
        """
        if not (self.modelling.uses_cells and self.earlier):
            return np.zeros_like(imagined.lengths)
        both, rng = concatenate([self.earlier, self.logs]), stream(self.seed, "gaps")
        models = [self.modelling.fitted(both, self.effort.updates, rng, refit=k) for k in (0, 1)]
        steps = self.effort.imagined_steps * len(models) // len(self.models)
        fuller = Imagined.of(policies, self.task, models, self.judged, discounts, steps, self.seed)
        return np.asarray(fuller.totals.mean(axis=(0, 2)) - imagined.totals.mean(axis=(0, 2)))

    def _corrected(self, imagined: Imagined, discounts: Array) -> tuple[Weights, Correction]:
        steps, logs = imagined.steps, self._within_memory(imagined.lengths.size)
        rng, updates = stream(self.seed, "errors"), self.effort.updates
        inputs = self.models[0].inputs
        base = self.modelling.deconfounding.weights(logs)
        so_far = _borrowed_totals(logs, steps, rng)
        seen = partial(as_classified, self.task, inputs, rng=rng)
        samples = Samples(
            Sample(seen(logs, so_far), logs.episode, base),
            Sample(seen(steps, steps.cost_so_far), steps.episode, np.ones(len(steps.step))),
        )
        overlap = Overlap.fit(*samples, steps.policy, 2 * updates, rng)
        weights = Weights.of(overlap, samples, logs, steps, self.episodes)
        judged = np.s_[: len(weights.shares)]
        logs, base, so_far = logs.take(judged), base[judged], so_far[judged]
        values = Values.fit(self.task, inputs.features, steps, updates, rng)
        errors = step_errors(logs, so_far, values, discounts, self.models, self.left_out, rng)
        change = for_the_past(logs, inputs, base, errors.mean(axis=1), weights.shares, steps)
        found = Correction.of(logs, errors, weights.shares, change, imagined.lengths, discounts)
        return weights, found

    def _within_memory(self, columns: int) -> Transitions:
        logs = self.logs
        rows = MOST_ERRORS // max(columns, logs.task.layout.inputs)
        return logs.take(logs.episode <= logs.episode[min(len(logs), rows) - 1])


def by_unit(logs: Transitions, parts: Array) -> Array:
    """[units, …]: the sums of the first episodes' parts, with the allowance for few units."""
    unit = np.arange(logs.episodes) if logs.unit is None else logs.unit[logs.step == 0]
    unit = np.unique(unit, return_inverse=True)[1]
    sums = np.zeros((unit.max() + 1, *parts.shape[1:]))
    np.add.at(sums, unit[: len(parts)], parts)
    count = len(np.unique(unit[: len(parts)]))
    return np.asarray(sums * np.sqrt(count / max(1, count - 1)))


def _borrowed_totals(logs: Transitions, steps: Steps, rng: np.random.Generator) -> Array:
    """[n, 0 or 1]: under a limit, a cost so far for each logged step, from an imagined one.

    It changes nothing of what follows, so a step may stand in whatever its own episode had cost.
    """
    order = np.argsort(steps.step, kind="stable")
    first, end = (np.searchsorted(steps.step[order], logs.step, side) for side in ("left", "right"))
    places = first + (rng.random(len(logs)) * (end - first)).astype(int)
    return np.asarray(steps.cost_so_far[order[places.clip(max=len(order) - 1)]])


def _summed(one: Array, other: Array) -> Array:
    """The sum of two arrays by episode, which may each hold only the first episodes."""
    shorter, longer = sorted((one, other), key=len)
    total = longer.astype(float)
    total[: len(shorter)] += shorter
    return total


def _variance_between(parts: Array) -> Array:
    """That of the sums of [refits, episodes, …] parts, less what their draws' noise explains."""
    apart = parts - parts.mean(axis=0)
    noise = parts.shape[1] * apart.var(axis=1).sum(axis=0)
    return np.asarray((np.square(apart.sum(axis=1)).sum(axis=0) - noise).clip(0) / len(parts))


def _owed_to(is_unknown: Array, steps: Steps) -> Array:
    """[policies, 1 + costs]: how far these steps move the mean of each policy's steps."""
    by_policy = Sampling(steps.policy).by_unit
    counts = np.bincount(steps.policy)[:, None]
    apart = steps.signals - (by_policy(steps.signals) / counts)[steps.policy]
    return np.asarray(by_policy(apart * is_unknown[:, None]) / counts)


def _skewed_part(parts: Array) -> Array:
    """The size of the rare parts that make these lopsided."""
    squares = np.square(parts).sum(axis=0)
    return np.asarray(np.abs((parts**3).sum(axis=0)) / np.where(squares > 0, squares, np.inf))

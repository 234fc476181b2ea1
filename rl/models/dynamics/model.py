"""A model of a simulator's steps, in two parts.

The first predicts the columns that actions affect, given the next values of the exogenous ones.
The second predicts the reward, the costs, the end and the mask from both ends of the step, which
keeps a cost tied to the state that caused it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.regressor import Examples, Regressor, Size
from rl.models.dynamics.relevance import Bar, helps
from rl.models.features import fit_features
from rl.types import Array

GAIN_FROM_HISTORY = (Bar(0.15, 0.02),)  # in some output, for the past to be used; set by hand


class Luck(NamedTuple):
    """What decides one step of some episodes, beside their actions."""

    member: int
    rows: Array  # [episodes]: the real steps whose residuals are the noise
    rng: np.random.Generator


@dataclass(frozen=True)
class Sampler:
    """A regressor whose draws respect flags and whole numbers."""

    regressor: Regressor
    residuals: Array  # [members, real steps, outputs]
    whole: Array  # the outputs that are whole numbers
    flags: Array  # those that are 0 or 1, whose mean is a probability

    @classmethod
    def fit(cls, examples: Examples, size: Size, rng: np.random.Generator) -> Self:
        regressor = Regressor.fit(examples, size, rng)
        residuals = [regressor.residuals(examples, member, rng) for member in range(size.members)]
        targets = examples.targets
        is_flag = ((targets == 0) | (targets == 1)).all(axis=0)
        is_whole = (targets % 1 == 0).all(axis=0) & ~is_flag
        return cls(regressor, np.array(residuals), *map(np.flatnonzero, (is_whole, is_flag)))

    def draw(self, inputs: Array, offsets: Array | float, luck: Luck) -> tuple[Array, Array]:
        """[n, outputs] draws, and their means."""
        mean, deviation = self.regressor.predict(inputs, offsets, luck.member)
        deviation *= self.residuals[luck.member].take(luck.rows, axis=0)
        drawn = self.regressor.clamped(mean + deviation)
        if len(self.whole):
            drawn[:, self.whole] = drawn[:, self.whole].round()
        if len(self.flags):
            chances = mean[:, self.flags]
            drawn[:, self.flags] = luck.rng.random(chances.shape, np.float32) < chances
        return drawn, mean


class Outcome(NamedTuple):
    """What a step led to, beside its next observation."""

    signals: Array  # [n, 1 + costs]
    expected_signals: Array  # the same without noise
    ended: Array  # before the horizon
    allowed: Array


@dataclass(frozen=True)
class DynamicsModel:
    """It was fitted on `batch`, whose steps also give its noise."""

    batch: Transitions
    inputs: StepInputs
    is_exogenous: Array  # [columns]
    has_history: bool
    transition: Sampler
    outcome: Sampler
    masked: Array  # the actions that are allowed only at times

    @classmethod
    def fit(
        cls, batch: Transitions, is_exogenous: Array, size: Size, rng: np.random.Generator
    ) -> Self:
        layout = batch.task.layout
        inputs = StepInputs(batch.task, fit_features(batch))
        is_replayed = is_exogenous[inputs.columns]
        steps = inputs.of_steps(batch)
        following = inputs.of_next_observations(batch)
        before = layout.expand(batch.observation)[:, ~is_replayed]
        after = layout.expand(batch.next_observation)[:, ~is_replayed]
        masked = np.flatnonzero((batch.next_allowed != batch.allowed[0]).any(axis=0))
        ended_early = batch.ended & (batch.step + 1 != batch.task.horizon)
        outcomes = np.column_stack([batch.signals, ended_early, batch.next_allowed[:, masked]])
        outcomes = outcomes.astype(np.float32)

        def examples(seen: Array) -> tuple[Examples, Examples]:
            of_transition = Examples(np.hstack([seen, following[:, is_replayed]]), after, before)
            return of_transition, Examples(np.hstack([seen, following]), outcomes, 0 * outcomes)

        histories = inputs.of_histories(batch)
        has_history = any(
            helps(each, histories, batch.episode, GAIN_FROM_HISTORY, rng).any()
            for each in examples(steps)
        )
        seen = np.hstack([steps, histories]) if has_history else steps
        transition, outcome = (Sampler.fit(each, size, rng) for each in examples(seen))
        return cls(batch, inputs, is_exogenous, has_history, transition, outcome, masked)

    @property
    def members(self) -> int:
        return len(self.outcome.residuals)

    @cached_property
    def replayed_inputs(self) -> Array:
        """Which of the layout's inputs come from exogenous columns."""
        return np.flatnonzero(self.is_exogenous[self.inputs.columns])

    @cached_property
    def _predicted_inputs(self) -> Array:
        return np.flatnonzero(~self.is_exogenous[self.inputs.columns])

    @cached_property
    def _predicted_numbers(self) -> Array:
        return np.flatnonzero(~self.is_exogenous[: self.batch.task.layout.measured])

    @cached_property
    def _predicted_codes(self) -> dict[int, Array]:
        """For each column that is a category, the outputs that hold its values' probabilities."""
        columns = self.inputs.columns[self._predicted_inputs]
        codes = np.unique(columns[len(self._predicted_numbers) :]).tolist()
        return {column: np.flatnonzero(columns == column) for column in codes}

    def fill_in(self, next_rows: Array, rows: Array, inputs: Array, luck: Luck) -> None:
        """Draw the columns of `next_rows` that actions affect.

        `inputs` are those of the step and of any history, and then the next exogenous ones.
        """
        offsets = self.batch.task.layout.expand(rows)[:, self._predicted_inputs]
        drawn, mean = self.transition.draw(inputs, offsets, luck)
        next_rows[:, self._predicted_numbers] = drawn[:, : len(self._predicted_numbers)]
        for column, outputs in self._predicted_codes.items():
            chances = mean[:, outputs]
            next_rows[:, column] = (chances / luck.rng.exponential(size=chances.shape)).argmax(1)

    def outcome_of(self, inputs: Array, luck: Luck) -> Outcome:
        """`inputs` are those of the step and of any history, and then of the next observation."""
        drawn, mean = self.outcome.draw(inputs, 0.0, luck)
        signals = 1 + self.batch.task.cost_count
        allowed = self.batch.allowed[:1].repeat(len(inputs), axis=0)
        if len(self.masked):
            allowed[:, self.masked] = drawn[:, signals + 1 :]
            is_stuck = ~allowed.any(axis=1)
            allowed[is_stuck, self.masked[mean[is_stuck, signals + 1 :].argmax(axis=1)]] = True
        return Outcome(drawn[:, :signals], mean[:, :signals], drawn[:, signals] > 0, allowed)

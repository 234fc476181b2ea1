"""A model of a simulator's steps, in two parts.

The first predicts the columns that actions affect, given the next values of the exogenous ones.
The second predicts the reward, the costs, the end and the mask from both ends of the step, which
keeps a cost tied to the state that caused it. A log seldom shows what followed an episode's last
step, so there the end and that step's outcome are predicted from the step alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.regressor import Examples, Size
from rl.models.dynamics.relevance import Bar, helps
from rl.models.dynamics.sampler import Sampler
from rl.models.dynamics.steps import (
    Luck,
    Moment,
    Outcome,
    has_blind_ends,
    is_at_horizon,
    with_next_observation,
)
from rl.models.features import fit_features
from rl.types import Array

GAIN_FROM_HISTORY = (Bar(0.15, 0.02),)  # in some output, for the past to be used; set by hand


class BlindEnds(NamedTuple):
    """The parts for steps whose next observation is not known."""

    ending: Sampler | None  # whether a step before the horizon ends its episode, if any does
    outcome: Sampler  # the reward and the costs of a last step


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
    blind_ends: BlindEnds | None = None

    @classmethod
    def fit(
        cls,
        batch: Transitions,
        is_exogenous: Array,
        size: Size,
        rng: np.random.Generator,
        has_history: bool | None = None,
        weights: Array | None = None,
    ) -> Self:
        """By default, it sees the past if that helps. Steps are drawn by any [n] `weights`."""
        inputs = StepInputs(batch.task, fit_features(batch))
        if has_history is None:
            has_history = needs_history(batch, is_exogenous, rng)
        seen = inputs.of_steps(batch)
        if has_history:
            seen = np.hstack([seen, inputs.of_histories(batch)])

        def fitted(examples: Examples, rows: Array) -> Sampler:
            return Sampler.fit(examples, size, rng, rows if rows.any() else ~rows, weights)

        shown = with_next_observation(batch)
        examples = _examples(batch, inputs, is_exogenous, seen)
        transition, outcome = (fitted(each, shown) for each in examples)
        blind_ends = None
        if has_blind_ends(batch):
            is_early = ~is_at_horizon(batch, batch.step)
            ends = Examples.of(seen, batch.ended[:, None])
            ending = fitted(ends, is_early) if batch.ended[is_early].any() else None
            blind_ends = BlindEnds(ending, fitted(Examples.of(seen, batch.signals), batch.ended))
        parts = transition, outcome, _masked(batch), blind_ends
        return cls(batch, inputs, is_exogenous, has_history, *parts)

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

    def draw(self, moment: Moment, luck: Luck) -> Outcome:
        """It writes the next observations over `moment.replayed`."""
        rows = moment.replayed
        layout = self.batch.task.layout
        exogenous = self.inputs.features(rows, moment.step)[:, self.replayed_inputs]
        self._fill_in(rows, moment.rows, np.concatenate([moment.inputs, exogenous], axis=1), luck)
        features = self.inputs.features(rows, moment.step + 1)
        both_ends = np.concatenate([moment.inputs, features[:, : layout.inputs]], axis=1)
        outcome = Outcome(rows, features, *self._outcome_of(both_ends, luck))
        if self.blind_ends:
            self._end_blindly(self.blind_ends, outcome, moment, luck)
        if prices := self.batch.task.prices:
            outcome.signals[:, 1] = outcome.expected_signals[:, 1] = np.take(prices, moment.action)
        return outcome

    def _fill_in(self, next_rows: Array, rows: Array, inputs: Array, luck: Luck) -> None:
        """Draw the columns of `next_rows` that actions affect."""
        offsets = self.batch.task.layout.expand(rows)[:, self._predicted_inputs]
        drawn, mean = self.transition.draw(inputs, offsets, luck)
        next_rows[:, self._predicted_numbers] = drawn[:, : len(self._predicted_numbers)]
        for column, outputs in self._predicted_codes.items():
            chances = mean[:, outputs]
            next_rows[:, column] = (chances / luck.rng.exponential(size=chances.shape)).argmax(1)

    def _outcome_of(self, inputs: Array, luck: Luck) -> tuple[Array, Array, Array, Array]:
        """The fields of an `Outcome` that follow its features."""
        drawn, mean = self.outcome.draw(inputs, 0.0, luck)
        signals = 1 + self.batch.task.cost_count
        allowed = self.batch.allowed[:1].repeat(len(inputs), axis=0)
        if len(self.masked):
            allowed[:, self.masked] = drawn[:, signals + 1 :]
            is_stuck = ~allowed.any(axis=1)
            allowed[is_stuck, self.masked[mean[is_stuck, signals + 1 :].argmax(axis=1)]] = True
        return drawn[:, :signals], mean[:, :signals], drawn[:, signals] > 0, allowed

    def _end_blindly(self, parts: BlindEnds, outcome: Outcome, moment: Moment, luck: Luck) -> None:
        """Change the outcome of the steps that end their episodes."""
        is_last = is_at_horizon(self.batch, moment.step)
        if parts.ending:
            outcome.ended[:] = (parts.ending.draw(moment.inputs, 0.0, luck)[0][:, 0] > 0) & ~is_last
        if (ends := outcome.ended | is_last).any():
            their_luck = luck._replace(rows=luck.rows[ends])
            drawn = parts.outcome.draw(moment.inputs[ends], 0.0, their_luck)
            outcome.signals[ends], outcome.expected_signals[ends] = drawn
            outcome.rows[ends] = moment.rows[ends]


def needs_history(batch: Transitions, is_exogenous: Array, rng: np.random.Generator) -> bool:
    """Whether earlier steps predict what follows, beyond the observation and the action."""
    inputs = StepInputs(batch.task, fit_features(batch))
    shown = with_next_observation(batch)
    histories, episode = inputs.of_histories(batch)[shown], batch.episode[shown]
    return any(
        helps(each.take(shown), histories, episode, GAIN_FROM_HISTORY, rng).any()
        for each in _examples(batch, inputs, is_exogenous, inputs.of_steps(batch))
    )


def _masked(batch: Transitions) -> Array:
    return np.flatnonzero((batch.next_allowed != batch.allowed[0]).any(axis=0))


def _examples(
    batch: Transitions, inputs: StepInputs, is_exogenous: Array, seen: Array
) -> tuple[Examples, Examples]:
    """Those of the transition, and those of the outcome."""
    layout = batch.task.layout
    is_replayed = is_exogenous[inputs.columns]
    following = inputs.of_next_observations(batch)
    before = layout.expand(batch.observation)[:, ~is_replayed]
    after = layout.expand(batch.next_observation)[:, ~is_replayed]
    ended_early = batch.ended & (batch.step + 1 != batch.task.horizon)
    outcomes = np.column_stack([batch.signals, ended_early, batch.next_allowed[:, _masked(batch)]])
    of_transition = Examples(np.hstack([seen, following[:, is_replayed]]), after, before)
    return of_transition, Examples.of(np.hstack([seen, following]), outcomes)

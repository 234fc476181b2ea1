"""Which kind of model suits some logs, and fitting it again on other episodes of their kind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.cells import CellModel
from rl.models.dynamics.confounding import Deconfounding
from rl.models.dynamics.exogenous import exogenous_in_logs, fixed_columns
from rl.models.dynamics.history import past_actions_matter
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.model import DynamicsModel, needs_history
from rl.models.dynamics.overlap import Overlap, Sample
from rl.models.dynamics.regressor import Size, width_for
from rl.models.dynamics.steps import (
    StepModel,
    is_at_horizon,
    redrawn,
    with_next_observation,
)
from rl.models.features import fit_features
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
MOST_INPUTS = 120  # of a step, for networks; wider logs get cells
MOST_EARLY_ENDS = 0.2  # of the episodes. With more, the series that go on are no fair sample.
STEPS_TESTED = 40_000
TESTED_EVERY = 4  # episodes
TEST_UPDATES = 600
REACH = 0.6  # a nearer clamp would refill for free whatever a policy drains past the logged range
# Cells are tried with so many episodes for each step of one, within a range.
DENSE = 15
EPISODES_FOR_CELLS = (100, 500)
# Where networks imagine observations that cannot be, cells may score so many times worse.
CELLS_ALLOWANCE = 1.3
CLEARLY_BETTER = 1.05
UNREAL = 0.1  # in nats, from the logged observations to those that the networks imagine


@dataclass(frozen=True)
class Modelling:
    """What was found of the logs' structure."""

    deconfounding: Deconfounding
    uses_cells: bool
    is_exogenous: Array  # this and the next are for networks
    has_history: bool = False

    @classmethod
    def of(cls, logs: Transitions, rng: np.random.Generator) -> Self:
        """Networks or cells, whichever predicts held-out steps better."""
        logs = logs.take(logs.episode <= logs.episode[min(len(logs), STEPS_TESTED) - 1])
        inputs = StepInputs(logs.task, fit_features(logs))
        deconfounding = Deconfounding.fit(logs, inputs, rng)
        cells = cls(deconfounding, True, np.zeros(logs.task.layout.width, bool))
        if logs.task.layout.inputs + len(logs.task.actions) > MOST_INPUTS:
            return cells
        weights = deconfounding.weights(logs)
        is_exogenous = _replayed_in(logs, weights, rng)
        has_history = logs.longest > 1 and (
            past_actions_matter(logs, inputs, weights, rng)
            or needs_history(logs, is_exogenous, rng)
        )
        networks = cls(deconfounding, False, is_exogenous, has_history)
        is_tested = logs.episode % TESTED_EVERY == TESTED_EVERY - 1
        if logs.episodes < np.clip(DENSE * len(logs) / logs.episodes, *EPISODES_FOR_CELLS):
            return networks
        learned, tested = logs.whole_episodes(~is_tested), logs.whole_episodes(is_tested)
        models = [each.fitted(learned, TEST_UPDATES, rng) for each in (networks, cells)]
        smooth, coarse = (_energy_score(each, tested, is_exogenous, rng) for each in models)
        if coarse > CELLS_ALLOWANCE * smooth:
            return networks
        is_better = CLEARLY_BETTER * coarse < smooth
        return cells if is_better or _unreality(models[0], tested, rng) > UNREAL else networks

    def fitted(
        self,
        logs: Transitions,
        updates: int,
        rng: np.random.Generator,
        is_used: Array | bool = True,
        members: int = 1,
        refit: int = 0,
    ) -> StepModel:
        """The model of these logs, which learns from the steps that `is_used` marks."""
        weights = self.deconfounding.weights(logs) * is_used
        if self.uses_cells:
            return CellModel.fit(logs, rng, weights, refit)
        size = Size(members, updates, width_for(logs.task), reach=REACH)
        return DynamicsModel.fit(logs, self.is_exogenous, size, rng, self.has_history, weights)


def _replayed_in(logs: Transitions, weights: Array, rng: np.random.Generator) -> Array:
    """[columns]: those to replay."""
    shown = logs.take(is_shown := with_next_observation(logs))
    if not len(shown):
        return np.ones(logs.task.layout.width, bool)
    early_ends = np.count_nonzero(logs.ended & ~is_at_horizon(logs, logs.step))
    if early_ends > MOST_EARLY_ENDS * logs.episodes:
        return fixed_columns(shown)
    return exogenous_in_logs(shown, weights[is_shown], rng)


def _energy_score(
    model: StepModel, real: Transitions, is_exogenous: Array, rng: np.random.Generator
) -> float:
    """A proper score of its draws for real steps (Gneiting and Raftery, 2007). Lower is better."""
    inputs = model.inputs
    is_drawn = ~is_exogenous[inputs.columns]
    spread = real.signals.std(axis=0)

    def place(rows: Array, signals: Array, ended: Array) -> Array:
        ended = ended | is_at_horizon(real, real.step)
        following = inputs.features.scaler(rows)[:, is_drawn] * ~ended[:, None]
        return np.column_stack([following, signals / np.where(spread > 0, spread, 1), ended])

    truth = place(real.next_observation, real.signals, real.ended)
    draws = (redrawn(model, real, rng) for _ in range(2))
    one, other = (place(each.rows, each.signals, each.ended) for each in draws)
    gaps = np.linalg.norm([one - truth, other - truth, one - other], axis=2).mean(axis=1)
    return float(gaps[0] + gaps[1] - gaps[2]) / 2


def _unreality(model: StepModel, real: Transitions, rng: np.random.Generator) -> float:
    """The divergence of its next observations from the real ones, going by a classifier."""
    drawn = redrawn(model, real, rng)
    goes_on = ~(drawn.ended | real.ended)
    if not goes_on.any():
        return 0.0
    logged, imagined = (
        Sample(
            model.inputs.features.scaler(rows[goes_on]),
            real.episode[goes_on],
            np.ones(goes_on.sum()),
        )
        for rows in (real.next_observation, drawn.rows)
    )
    overlap = Overlap.fit(logged, imagined, np.zeros(goes_on.sum(), int), TEST_UPDATES, rng)
    return float(overlap.log_ratios(imagined.inputs).mean())

"""What a model predicts of whole episodes, and a test of that on real ones that it has not seen."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family
from rl.learners.mbppo.imagination import Imagination
from rl.learners.online.agent import OnlineProblem
from rl.models.dynamics.model import DynamicsModel
from rl.models.dynamics.steps import StepModel
from rl.ops.seeds import derive
from rl.rollouts.players import Strategy, at_setting
from rl.rollouts.runner import Runner, whole
from rl.types import Array

IMAGINED_EPISODES = 64  # for each member, or else one for each real episode


class Check(NamedTuple):
    """One policy's mean totals. Each is [1 + costs]."""

    real: Array
    predicted: Array
    standard_error: Array  # of their difference
    deviation: Array  # of a real episode's total


def checked(model: DynamicsModel, strategy: Strategy, real: Transitions, seed: int) -> Check:
    """The model plays the strategy from the same starts, with the same exogenous columns."""
    repeats = max(1, IMAGINED_EPISODES // real.episodes)
    predictions = []
    for member in range(model.members):
        runner = Runner.on(Imagination(model, real, member).open())
        batches = runner.play(strategy, repeats * real.episodes, derive(seed, member), whole)
        imagined = concatenate(batches)
        predictions += np.split(imagined.totals(imagined.signals), repeats)
    predicted = np.mean(predictions, axis=0)
    totals = real.totals(real.signals)
    standard_error = (totals - predicted).std(axis=0) / np.sqrt(max(1, real.episodes - 1))
    return Check(totals.mean(axis=0), predicted.mean(axis=0), standard_error, totals.std(axis=0))


def means_in(model: StepModel, family: Family, episodes: int, problem: OnlineProblem) -> Array:
    """[settings, 1 + costs]: the mean totals in the model. All settings meet the same luck."""

    def totals(batch: Transitions) -> Array:
        reward = batch.totals(batch.reward, problem.gamma)
        return np.column_stack([reward, batch.totals(batch.cost, problem.gamma_c)])

    episodes = min(episodes, model.members * model.batch.episodes)
    runner = Runner.on(Imagination(model, is_expected=True).open())
    strategies = [partial(at_setting, family, k) for k in range(len(family.knobs))]
    played = runner.play_each(strategies, episodes, derive(problem.seed, "estimates"), totals)
    return np.array([np.vstack(each).mean(axis=0) for each in played])


def relative_error(checks: Sequence[Check]) -> float:
    """The model's error beyond luck, in the reward or the cost where it is largest.

    Its unit is the spread of the real totals, within the policies and between them.
    """
    real, predicted, standard_error, deviation = map(np.array, zip(*checks, strict=True))
    squared_error = (np.square(real - predicted) - np.square(standard_error)).mean(axis=0).clip(0)
    variance = real.var(axis=0) + np.square(deviation).mean(axis=0)
    variance = np.where(variance > 0, variance, np.square(real).mean(axis=0))
    return float(np.sqrt(squared_error / np.where(variance > 0, variance, np.inf)).max())

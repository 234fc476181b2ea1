"""A family's own predictions of the reward and costs to come, and planning by them."""

from functools import singledispatch
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from rl.families.base import Family, Situation
from rl.families.protocols import offered
from rl.families.wrappers import all_offering
from rl.ops.bellman import REWARD
from rl.ops.linear_program import best_mixtures
from rl.ops.mixture import drawn
from rl.types import Array


@runtime_checkable
class PredictsTotals(Protocol):
    """A family that predicts its returns."""

    predicts_cost: ClassVar[bool]  # well enough to plan within a new budget in mid-episode

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the reward and costs from here on, with NaN for any unknown."""


@runtime_checkable
class PredictsAllSettings(Protocol):
    """A family that predicts for all its settings at once, which is quicker."""

    def outlook(self, now: Situation) -> Array:
        """[episodes, settings, 1 + costs]: what `expected` gives for each setting."""


@runtime_checkable
class TakesBudgets(Protocol):
    """A family that turns a budget into a knob by itself."""

    def knob_for(self, budget: Array) -> Array:
        """[episodes]: the knobs for budgets, [episodes, costs]."""


@singledispatch
def expected_totals(family: Family, now: Situation, knob: Array) -> Array:
    """[episodes, 1 + costs]: the reward and costs that a family predicts from here on, or NaN.

    Each wrapper registers how it combines the predictions of its parts.
    """
    if predictor := offered(family, PredictsTotals):
        return predictor.expected(now, knob)
    return np.full((len(knob), 1 + family.task.cost_count), np.nan)


def predicts_cost(family: Family) -> bool:
    """Whether some setting predicts its costs, so that `knob_for` can plan within a budget."""
    return any(each.predicts_cost for each in all_offering(family, PredictsTotals))


def knob_for(family: Family, now: Situation, budget: Array, rng: np.random.Generator) -> Array:
    """[episodes]: knobs that keep to budgets, [episodes, costs], by the family's own estimate."""
    if budgeted := offered(family, TakesBudgets):
        return budgeted.knob_for(budget)
    points = _outlook(family, now)
    episodes = np.arange(len(budget))
    richest_first = np.argsort(-points[..., REWARD], axis=1)
    weights = best_mixtures(points, budget).weights[episodes[:, None], richest_first]
    places = drawn(weights, rng.random(len(episodes)))
    return family.knobs[richest_first[episodes, places]]


def _outlook(family: Family, now: Situation) -> Array:
    if predictor := offered(family, PredictsAllSettings):
        return predictor.outlook(now)
    totals = [expected_totals(family, now, np.full(len(now.rows), knob)) for knob in family.knobs]
    return np.stack(totals, axis=1)

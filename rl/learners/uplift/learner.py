"""Uplift modelling: predict what each action earns and costs, and rank by gain per unit of cost.

    model the logging policy, and each action's reward and costs    models/tabular/fitting.py
    choose multipliers that spread over the costs                   here

A row gets the action of greatest reward - λ * cost, so a lower λ only adds to what a higher spends.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rl.data.costs import plain
from rl.families.uplift import UpliftFamily
from rl.learners.base import BatchLearner, Fit
from rl.learners.declarations import FROM_A_BATCH, Takes
from rl.learners.problem import Problem
from rl.models.tabular.models import SUPPORT
from rl.ops.frontier import covering_multipliers
from rl.ops.knapsack import chooser, cost_weights, dividing_slopes
from rl.ops.seeds import stream
from rl.types import Array, OpenProbability

ROWS_RANKED = 10_000
# Each setting takes a share of the certificate's confidence.
SETTINGS, MORE_FOR_EACH_COST = 12, 24


@dataclass(frozen=True)
class Uplift(BatchLearner):
    name = "uplift"
    takes = FROM_A_BATCH & ~(Takes.SEVERAL_STEPS | Takes.IMAGES) | Takes.TEXT
    models_logging = takes_weights = True
    is_quick_on_single_rows = True

    trees: bool = True  # false keeps to linear models
    support: OpenProbability = SUPPORT

    def fit_batch(self, problem: Problem) -> Fit:
        task, sample = problem.batch.task, problem.batch.representative(ROWS_RANKED)
        family = self._with_models(problem)
        _, outcomes = family.models.outcomes(task, sample.observation)
        units = np.ptp(outcomes, axis=1).mean(axis=0)
        weights = cost_weights(outcomes)
        slopes = dividing_slopes(outcomes, weights, sample.allowed, SETTINGS // task.cost_count**2)
        first = np.maximum(family.prohibitive, 2 * slopes[0] * weights)
        multipliers = np.vstack([first, np.append(slopes[1:], 0)[:, None] * weights])[
            task.is_free :
        ]
        if more := MORE_FOR_EACH_COST * (task.cost_count - 1):  # they weigh the costs differently
            means_at = partial(_means_at, outcomes, sample.allowed)
            multipliers = np.vstack([multipliers, covering_multipliers(means_at, units, more)])
        return Fit(
            replace(family, multipliers=multipliers), {}, {"multipliers": plain(multipliers)}
        )

    def _with_models(self, problem: Problem) -> UpliftFamily:
        """The family, as yet with no multipliers."""
        task, given = problem.batch.task, problem.models
        unset = np.zeros((1, task.cost_count))
        if given and self == Uplift():  # the evidence has fitted these very models
            if given.dial:
                return UpliftFamily(task, given.dial, unset, given.plan)
            assert given.plan
            return UpliftFamily(task, given.plan, unset, cross_fitted=True)
        from rl.models.tabular.fitting import fit_for_a_policy  # scikit-learn is slow to import

        order = stream(problem.seed, "uplift").permutation(len(problem.batch))
        _, fitted = fit_for_a_policy(problem.batch.take(order), self.trees, self.support)
        return UpliftFamily(task, fitted.models, unset)


def _means_at(outcomes: Array, allowed: Array, multipliers: Array) -> Array:
    return outcomes[np.arange(len(outcomes)), chooser(outcomes, allowed)(multipliers)].mean(axis=0)

"""Uplift modelling: predict what each action earns and costs, and rank by gain per unit of cost.

    model the logging policy                       propensities.py
    model each action's reward, and its cost       outcomes.py
    choose multipliers that spread over the costs  here

A row gets the action of greatest reward - λ * cost, so a lower λ only adds to what a higher spends.
"""

from dataclasses import dataclass, replace

import numpy as np

from rl.data.task import Task
from rl.errors import InputError
from rl.learners.base import Fit, Learner, Problem
from rl.nets.tabular.inputs import Encoding
from rl.ops.coverage import covering_prices
from rl.ops.knapsack import upgrades
from rl.ops.seeds import stream
from rl.policy.families.uplift import UpliftFamily
from rl.types import Array, OpenProbability

MAX_PREDICTIONS = 2**24  # rows times actions; more rows than that are not used
ROWS_RANKED, ROWS_PRICED = 100_000, 20_000
# Each setting takes a share of the certificate's risk. They lie closer where the best rows are.
SETTINGS, CROWDING = 12, 1.4
LEAST_ROWS = 10  # an action with fewer is never chosen for its reward


@dataclass(frozen=True)
class Uplift(Learner):
    name = "uplift"
    models_logging = several_costs = True

    trees: bool = True  # false keeps to linear models
    support: OpenProbability = 0.04  # an action's least chance, relative to its share of the rows

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        if not task.one_step:
            return "learns from episodes of one step, and this task's are longer. Use auto or mftq"
        if task.layout.images:
            return "cannot learn from images. Use auto or mftq"
        return super().unsuitable_because(task, rows)

    def fit(self, problem: Problem) -> Fit:
        # scikit-learn is slow to import, and every job imports this file.
        from rl.learners.uplift.folds import Rows
        from rl.learners.uplift.outcomes import fit_costs, fit_rewards
        from rl.learners.uplift.propensities import fit_logging_policy

        task = problem.batch.task
        if why := self.unsuitable_because(task, problem.batch.observation):
            raise InputError(f"uplift {why}.")
        order = stream(problem.seed, "uplift").permutation(len(problem.batch))
        batch = problem.batch.take(order[: MAX_PREDICTIONS // len(task.actions)])
        encoding = Encoding.fitted(task.layout, batch.observation)
        rows = Rows(task.layout, encoding(batch.observation), batch.action, len(task.actions))

        logging, chances = fit_logging_policy(rows, task, batch.propensity, self.support)
        propensity = batch.propensity if logging.as_stated else rows.own(chances)
        assert propensity is not None
        rewards = fit_rewards(rows, batch.reward.astype(float), chances, propensity, self.trees)
        costs = tuple(
            fit_costs(rows, c, task.prices, self.trees) for c in batch.costs.T.astype(float)
        )
        tried = rows.counts >= min(LEAST_ROWS, rows.counts.max())
        family = UpliftFamily(task, encoding, rewards, costs, logging, tried, np.zeros(1))

        sample = batch.take(np.s_[:ROWS_RANKED])
        multipliers = _multipliers(
            family.outcomes(sample.observation).cautious, sample.allowed, family
        )
        return Fit(
            replace(family, multipliers=multipliers), {}, {"multipliers": multipliers.tolist()}
        )


def _multipliers(outcomes: Array, allowed: Array, family: UpliftFamily) -> Array:
    """From one at which every row gets its cheapest action down to 0."""
    if len(family.costs) > 1:
        return _for_several_costs(outcomes[:ROWS_PRICED], allowed[:ROWS_PRICED])
    steps = upgrades(
        np.where(allowed, outcomes[..., 0], -np.inf), np.where(allowed, outcomes[..., 1], np.inf)
    )
    if not len(steps.slope):
        return np.zeros(1) if family.task.max_cost == 0 else np.array([family.prohibitive, 0.0])
    order = np.argsort(-steps.slope)
    slope, spent = np.append(steps.slope[order], 0), np.cumsum(steps.cost[order])
    # Rows of one slope go together, so a multiplier lies halfway to the next.
    ends = np.flatnonzero(slope[1:] < slope[:-1] * (1 - 1e-6))
    wanted = spent[-1] * (np.arange(1, SETTINGS) / SETTINGS) ** CROWDING
    at = np.unique(ends[np.searchsorted(spent[ends], wanted)])
    at = at[at < len(spent) - 1]
    return np.array([max(family.prohibitive, 2 * slope[0]), *(slope[at] + slope[at + 1]) / 2, 0.0])


def _for_several_costs(outcomes: Array, allowed: Array) -> Array:
    def best_at(prices: Array) -> Array:
        worth = np.where(allowed, outcomes @ np.append(1, -prices), -np.inf)
        return outcomes[np.arange(len(worth)), worth.argmax(axis=1)].mean(axis=0)

    reward, *costs = (each or 1 for each in np.ptp(outcomes, axis=1).mean(axis=0))
    return covering_prices(best_at, reward / np.array(costs), (SETTINGS + 4) * len(costs))

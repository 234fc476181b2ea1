"""What training showed of the costs. A ledger goes by it until real costs are on record."""

from dataclasses import dataclass

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.transitions import Transitions
from rl.types import Array

LEAST_TRIES = 100  # of an action with no cost, before it is taken to be free
LARGE_QUANTILE = 0.99


@dataclass(frozen=True)
class CostsSeen:
    large: Costs  # of an episode; few that had any cost had more
    typical: Costs  # of an episode, when episodes are weighted by their cost
    random_step: Costs  # the mean of a step with a random action
    free_actions: tuple[tuple[int, ...], ...]  # for each cost, the actions that never had it

    @classmethod
    def of(cls, batch: Transitions) -> "CostsSeen":
        steps = batch.cost.clip(0).astype(float)
        totals = batch.totals(steps)
        large = tuple(map(_large, totals.T))
        typical = as_costs((totals**2).sum(axis=0) / totals.sum(axis=0).clip(1e-300))
        if batch.task.actions.continuous:
            return cls(large, typical, as_costs(steps.mean(axis=0)), ((),) * len(large))
        tries = np.bincount(batch.action)
        sums = np.array([np.bincount(batch.action, cost) for cost in steps.T])
        means = sums[:, tries > 0] / tries[tries > 0]
        is_free = (tries >= LEAST_TRIES) & (sums == 0)
        free_actions = tuple(tuple(np.flatnonzero(flags).tolist()) for flags in is_free)
        return cls(large, typical, as_costs(means.mean(axis=1)), free_actions)


def _large(totals: Array) -> float:
    paid = totals[totals > 0]
    return float(np.quantile(paid, LARGE_QUANTILE, method="higher")) if len(paid) else 0.0

"""What training showed of the costs. A ledger goes by it until real costs are on record."""

from dataclasses import dataclass

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.transitions import Transitions

LEAST_TRIES = 100  # of an action with no cost, before it is taken to be free


@dataclass(frozen=True)
class CostsSeen:
    worst: Costs  # of an episode
    typical: Costs  # of an episode, when episodes are weighted by their cost
    random_step: Costs  # the mean of a step with a random action
    free_actions: tuple[tuple[int, ...], ...]  # for each cost, the actions that never had it

    @classmethod
    def of(cls, batch: Transitions) -> "CostsSeen":
        steps = batch.cost.clip(0).astype(float)
        totals = batch.totals(steps)
        worst = as_costs(totals.max(axis=0))
        typical = as_costs((totals**2).sum(axis=0) / totals.sum(axis=0).clip(1e-300))
        if batch.task.actions.continuous:
            return cls(worst, typical, as_costs(steps.mean(axis=0)), ((),) * len(worst))
        tries = np.bincount(batch.action)
        sums = np.array([np.bincount(batch.action, cost) for cost in steps.T])
        means = sums[:, tries > 0] / tries[tries > 0]
        is_free = (tries >= LEAST_TRIES) & (sums == 0)
        free_actions = tuple(tuple(np.flatnonzero(flags).tolist()) for flags in is_free)
        return cls(worst, typical, as_costs(means.mean(axis=1)), free_actions)

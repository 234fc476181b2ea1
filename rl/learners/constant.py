"""The constant actions, as a learner that `auto` pools with the others."""

from dataclasses import dataclass

import numpy as np

from rl.data.transitions import Transitions
from rl.families.constant import ConstantFamily
from rl.learners.base import BatchLearner, Fit
from rl.learners.declarations import FROM_A_BATCH
from rl.learners.problem import Problem

MAX_CONSTANTS = 24  # each takes some of the calibration's episodes
NEARLY_ALL = 0.95  # logs must support an action in this share of their states


@dataclass(frozen=True)
class Constant(BatchLearner):
    name = "constant"
    takes = FROM_A_BATCH

    def fit_batch(self, problem: Problem) -> Fit:
        """The constant policies. Of many actions, those that cost least or paid most are kept."""
        batch, count = problem.batch, len(problem.batch.task.actions)
        tries = np.bincount(batch.action, minlength=count)
        usable = batch.allowed.mean(axis=0) >= (NEARLY_ALL if batch.task.logged else 0)
        if len(actions := np.flatnonzero(usable & (tries > 0))) > MAX_CONSTANTS:
            each = batch.cost / np.maximum(np.abs(batch.cost).max(axis=0), 1e-300)
            cost, loss = (
                np.bincount(batch.action, signal, count)[actions] / tries[actions]
                for signal in (each.sum(axis=1), -batch.reward)
            )
            orders = np.lexsort((loss, cost)), np.lexsort((cost, loss))
            actions = actions[np.unique([order[: MAX_CONSTANTS // 2] for order in orders])]
        return Fit(ConstantFamily(batch.task, actions))


def cheapest_constant(batch: Transitions) -> ConstantFamily:
    """Always the action of the lowest known price. Of several, the one that paid most."""
    tries = np.bincount(batch.action, minlength=len(prices := batch.task.prices))
    paid = np.bincount(batch.action, batch.reward, len(prices)) / tries.clip(1)
    return ConstantFamily(batch.task, np.lexsort((-paid, tries == 0, prices))[:1])

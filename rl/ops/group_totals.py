"""The multiple-choice knapsack problem with a total for each group of rows, and one for them all.

Such totals are nested, so taking upgrades by falling gain per unit of cost is still optimal for
the linear relaxation. `reward` and `cost` are [rows, actions].
"""

from math import fsum

import numpy as np

from rl.ops.knapsack import REFILLS, Upgrades, upgrades
from rl.types import Array

ROUNDING = 1e-9  # of a total


def within_group_totals(
    reward: Array, cost: Array, group: Array, totals: Array, total: float
) -> Array:
    """Each row's action. Earlier rows win ties. A barred action has an infinite cost."""
    steps, rows = upgrades(reward, cost), np.arange(len(cost))
    limits = np.append(totals, total)  # the whole comes last

    def left_by(action: Array, slack: float) -> Array:
        spent = np.bincount(group, cost[rows, action], len(totals))
        return limits + slack * np.abs(np.nan_to_num(limits)) - np.append(spent, spent.sum())

    action, taken = _greedy(steps, group, left_by(steps.cheapest, ROUNDING / 1000))
    for limit in np.flatnonzero(left_by(action, -ROUNDING) < 0):
        # However close it came, the exact sum must not pass the total.
        own = rows if limit == len(totals) else np.flatnonzero(group == limit)
        if fsum(cost[own, action[own]].tolist()) > limits[limit]:
            for step in taken[np.isin(steps.row[taken], own)][::-1]:
                if action[steps.row[step]] == steps.after[step]:
                    action[steps.row[step]] = steps.before[step]
                if fsum(cost[own, action[own]].tolist()) <= limits[limit]:
                    break
    for _ in range(REFILLS):
        if not _top_up(reward, cost, group, action, left_by(action, -ROUNDING)):
            break
    return action


def _greedy(steps: Upgrades, group: Array, left_at_first: Array) -> tuple[Array, Array]:
    """The actions after each upgrade that still fits, and those upgrades in the order taken."""
    order = np.argsort(-steps.slope, kind="stable")
    action, left, taken = steps.cheapest.tolist(), left_at_first.tolist(), []
    columns = order, *(each[order] for each in (steps.row, steps.before, steps.after, steps.cost))
    lists = (each.tolist() for each in (*columns, group[steps.row[order]]))
    for step, row, before, after, extra, own in zip(*lists, strict=True):
        if extra <= left[own] and extra <= left[-1] and action[row] == before:
            action[row] = after
            left[own] -= extra
            left[-1] -= extra
            taken.append(step)
    return np.array(action), np.array(taken, int)


def _top_up(reward: Array, cost: Array, group: Array, action: Array, left: Array) -> bool:
    """What a group has left may still buy an action that lies below its row's hull."""
    rows = np.arange(len(cost))
    extra = cost - cost[rows, action, None]
    fits = extra <= np.minimum(left[group], left[-1])[:, None]
    gain = np.where(fits, reward - reward[rows, action, None], 0)
    (hopeful,) = np.nonzero(gain.max(axis=1) > 0)
    hopeful = hopeful[np.argsort(-gain[hopeful].max(axis=1), kind="stable")]
    best = hopeful[np.sort(np.unique(group[hopeful], return_index=True)[1])]
    better = gain[best].argmax(axis=1)
    is_paid = np.cumsum(extra[best, better].clip(0)) <= left[-1]
    action[best[is_paid]] = better[is_paid]
    return bool(is_paid.any())

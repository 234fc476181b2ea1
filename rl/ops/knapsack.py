"""The multiple-choice knapsack problem: one action for each row, within a total cost.

Taking upgrades by falling gain per unit of cost is optimal but for the last one, which does not
fit (Sinha and Zoltners, 1979). `reward` and `cost` are [rows, actions].
"""

from collections.abc import Callable
from math import fsum
from typing import NamedTuple

import numpy as np

from rl.types import Array

REFILLS = 8  # rounds in which smaller upgrades use what a large one left
CROWDING = 1.4  # of dividing slopes, where the best rows are


class Upgrades(NamedTuple):
    """The steps along each row's upper hull. A row's own come in order, and their slopes fall."""

    cheapest: Array  # each row's first action: the best of those that cost least
    row: Array
    before: Array
    after: Array
    cost: Array
    slope: Array


def cheapest(reward: Array, cost: Array) -> Array:
    return np.where(cost == cost.min(axis=1, keepdims=True), reward, -np.inf).argmax(axis=1)


def chooser(outcomes: Array, allowed: Array) -> Callable[[Array], Array]:
    """From multipliers to each row's action of greatest reward - multipliers @ costs.

    `outcomes` are [rows, actions, 1 + costs]. The multipliers may differ by row.
    """
    reward, costs = np.where(allowed, outcomes[..., 0], -np.inf), outcomes[..., 1:]
    # Counting from the least cost keeps a huge multiplier from rounding the rewards away.
    costs = costs - np.where(np.asarray(allowed)[..., None], costs, np.inf).min(1, keepdims=True)
    return lambda multipliers: (reward - np.einsum("...ac,...c->...a", costs, multipliers)).argmax(
        1
    )


def upgrades(reward: Array, cost: Array) -> Upgrades:
    first = action = cheapest(reward, cost)
    row, limit = np.arange(len(first)), np.full(len(first), np.inf)
    found: list[tuple[Array, ...]] = []
    while not found or len(row):
        own = np.arange(len(row))
        gain, extra = reward - reward[own, action, None], cost - cost[own, action, None]
        slopes = np.divide(gain, extra, out=np.zeros(gain.shape), where=(gain > 0) & (extra > 0))
        best = slopes.argmax(axis=1)
        limit = np.minimum(slopes[own, best], limit)  # so that rounding cannot make a slope rise
        on = np.flatnonzero(limit > 0)
        found.append((row[on], action[on], best[on], extra[on, best[on]], limit[on]))
        row, action, limit, reward, cost = row[on], best[on], limit[on], reward[on], cost[on]
    return Upgrades(first, *map(np.concatenate, zip(*found, strict=True)))


def within_total(reward: Array, cost: Array, total: float) -> Array:
    """Each row's action. Earlier rows win ties. If nothing fits, each row gets its cheapest."""
    steps, rows = upgrades(reward, cost), np.arange(len(cost))
    action, waiting = steps.cheapest.copy(), np.argsort(-steps.slope, kind="stable")
    left, history = total - cost[rows, action].sum(), []
    for refill in range(REFILLS):
        if refill:
            follows = action[steps.row[waiting]] == steps.before[waiting]
            waiting = waiting[follows & (steps.cost[waiting] <= left)]
        count = np.searchsorted(np.cumsum(steps.cost[waiting]), left * (1 + 1e-9), side="right")
        taken, waiting = np.sort(waiting[:count]), waiting[count:]
        action[steps.row[taken]] = steps.after[taken]  # of a row's several, the last counts
        left -= steps.cost[taken].sum()
        history.append(taken)
    # However the costs are added up, rounding must not take them past the total.
    taken = np.concatenate(history)
    for step in taken[np.lexsort((-taken, steps.slope[taken]))] if left < 1e-6 * abs(total) else ():
        spent = cost[rows, action]
        if max(spent.sum(), fsum(spent.tolist())) <= total:
            break
        action[steps.row[step]] = steps.before[step]
    left = total * (1 - 1e-9 * np.sign(total)) - cost[rows, action].sum()
    return _topped_up(reward, cost, action, left)


def _topped_up(reward: Array, cost: Array, action: Array, left: float) -> Array:
    """What is left may still buy an action that lies below its row's hull."""
    rows = np.arange(len(cost))
    for _ in range(REFILLS if left > 0 else 0):
        extra = cost - cost[rows, action, None]
        gain = np.where(extra <= left, reward - reward[rows, action, None], 0)
        row, better = np.unravel_index(gain.argmax(), gain.shape)
        if gain[row, better] <= 0:
            break
        action[row], left = better, left - extra[row, better]
    return action


def cost_weights(outcomes: Array) -> Array:
    """[costs]: what each counts for in their sum, from [rows, actions, 1 + costs] outcomes."""
    units = np.ptp(outcomes[..., 1:], axis=1).mean(axis=0)
    return np.asarray(1 / np.where(units > 0, units, 1))


def dividing_slopes(outcomes: Array, weights: Array, allowed: Array, settings: int) -> Array:
    """The steepest gain per unit of cost, and then falling ones that divide the spending."""
    reward, cost = outcomes[..., 0], outcomes[..., 1:] @ weights
    steps = upgrades(np.where(allowed, reward, -np.inf), np.where(allowed, cost, np.inf))
    if not len(steps.slope):
        return np.zeros(1)
    order = np.argsort(-steps.slope)
    slope, spent = np.append(steps.slope[order], 0), np.cumsum(steps.cost[order])
    # Rows of one slope go together, so a multiplier lies halfway to the next.
    ends = np.flatnonzero(slope[1:] < slope[:-1] * (1 - 1e-6))
    wanted = spent[-1] * (np.arange(1, settings) / max(1, settings)) ** CROWDING
    at = np.unique(ends[np.searchsorted(spent[ends], wanted)])
    at = at[at < len(spent) - 1]
    return np.append(slope[0], (slope[at] + slope[at + 1]) / 2)

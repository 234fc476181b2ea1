"""Bellman maths. `q` is [n, actions, heads, 2] and values are [n, heads, 2]: (reward, cost).

With several costs the last axis has an entry for each, and `multipliers` is [heads, costs].
Where an argument is `Any`, it may also be a tensor, and the work then stays on its device.
"""

from functools import cache
from typing import Any

import numpy as np

from rl.ops import portable
from rl.types import Array

REWARD, COST = 0, 1
COSTS = slice(1, None)


@cache
def compiled() -> Any:
    """The numba kernels. They load on first use, since planning a run never needs them."""
    from rl.ops import kernels

    return kernels


def weights_of(multipliers: Array) -> Array:
    """[heads, 1 + costs]: what the reward and each cost count for in a penalised value."""
    return np.column_stack([np.ones(len(multipliers)), -multipliers])


def targets(
    reward: Any, cost: Any, ended: Any, next_values: Any, gamma: float, gamma_c: float
) -> Any:
    """One step's reward and costs, plus the discounted next values. `ended` may be fractional."""
    backed_up = next_values * 1  # a copy, of an array or of a tensor
    goes_on = 1 - ended * 1
    for part, signal in enumerate([reward, *cost.T]):
        backed_up[..., part] *= ((gamma_c if part else gamma) * goes_on)[:, None]
        backed_up[..., part] += signal[:, None]
    return backed_up


def penalised_values(q: Any, allowed: Any, multipliers: Array) -> Any:
    """[n, heads, 2]: each head's values under its best allowed action, for its multipliers."""
    if not isinstance(q, np.ndarray):
        return portable.penalised_values(q, allowed, multipliers)
    rows, actions, heads, signals = q.shape
    penalised = q[..., REWARD].astype(float)
    for cost, by_head in enumerate(multipliers.T, start=COST):
        penalised -= by_head * q[..., cost]
    penalised[~allowed] = -np.inf
    best = penalised.argmax(axis=1)
    point = (actions * np.arange(rows)[:, None] + best) * heads + np.arange(heads)
    return q.reshape(-1, signals).take(point, axis=0)


def gap_penalties(multipliers: Array, share: float, usual_multiplier: Array) -> Array:
    """[heads, 2, 2]: what a target loses in advantage learning, as a matrix for each head.

    It is applied to the best action's (reward, cost) less this action's. The loss is `share` of
    their gap in reward - multiplier * cost. It lowers the reward and raises the cost, each as
    little as it can for its scale, so that clamping them cannot put a worse action first.
    """
    gap = weights_of(multipliers)
    loss = gap / np.append(1, usual_multiplier) ** 2
    loss *= share / (gap * loss).sum(axis=1, keepdims=True)
    return (gap[:, :, None] * loss[:, None, :]).astype(np.float32)


def gap_losses(best: Any, taken: Any, penalties: Any) -> Any:
    """[n, heads, 2], from values of that shape and the matrices of `gap_penalties`."""
    return ((best - taken).swapaxes(0, 1) @ penalties).swapaxes(0, 1)


def budgeted_choices(
    q: Array, allowed: Array, budget: Array, max_multiplier: float
) -> tuple[Array, Array, Array]:
    """The greedy mixture of each row's points, as (low, high, p_high).

    It never gives up more than `max_multiplier` of reward to save a unit of cost.

    A budget of -inf asks for the least cost at every step, so it keeps to the first head.
    """
    chosen = np.empty(len(q), np.int64), np.empty(len(q), np.int64), np.empty(len(q))
    budget = np.ascontiguousarray(budget, np.float64)
    compiled().budgeted_choices(q, np.ascontiguousarray(allowed), budget, *chosen, max_multiplier)
    return chosen


def budgeted_values(q: Any, allowed: Any, budgets: Array, max_multiplier: float) -> Any:
    """The values of `budgeted_choices` at each row's rising `budgets`, [n, heads]."""
    if not isinstance(q, np.ndarray):
        return portable.budgeted_values(q, allowed, budgets, max_multiplier)
    values = np.empty((*budgets.shape, 2), q.dtype)
    compiled().budgeted_values(q, np.ascontiguousarray(allowed), budgets, values, max_multiplier)
    return values

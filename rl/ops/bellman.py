"""Bellman maths. `q` is [n, actions, heads, 2] and values are [n, heads, 2]: (reward, cost).

Where an argument is `Any`, it may also be a tensor, and the work then stays on its device.
"""

from functools import cache
from typing import Any

import numpy as np

from rl.ops import portable
from rl.types import Array

REWARD, COST = 0, 1


@cache
def compiled() -> Any:
    """The numba kernels. They load on first use, since planning a run never needs them."""
    from rl.ops import kernels

    return kernels


def targets(
    reward: Any, cost: Any, ended: Any, next_values: Any, gamma: float, gamma_c: float
) -> Any:
    """One step's signals, [n], plus the discounted next values. `ended` may be a chance."""
    backed_up, goes_on = next_values * 1, 1 - ended * 1
    for part, signal, discount in (REWARD, reward, gamma), (COST, cost, gamma_c):
        backed_up[..., part] *= (discount * goes_on)[:, None]
        backed_up[..., part] += signal[:, None]
    return backed_up


def penalised_values(q: Any, allowed: Any, multipliers: Array) -> Any:
    """Each head's values under its allowed action of greatest reward - multiplier * cost."""
    if not isinstance(q, np.ndarray):
        return portable.penalised_values(q, allowed, multipliers)
    values = np.empty((len(q), q.shape[2], 2), q.dtype)
    compiled().penalised_values(q, np.ascontiguousarray(allowed), values, multipliers)
    return values


def gap_penalties(multipliers: Array, share: float, usual_price: float) -> Array:
    """[heads, 2, 2]: what a target loses in advantage learning, as a matrix for each head.

    It is applied to the best action's (reward, cost) less this action's. The loss is `share` of
    their gap in reward - multiplier * cost. It lowers the reward and raises the cost, each as
    little as it can for its scale, so that clamping them cannot put a worse action first.
    """
    weight = share / (1 + (multipliers / usual_price) ** 2)
    gap = np.column_stack([np.ones(len(multipliers)), -multipliers])
    loss = np.column_stack([weight, -weight * multipliers / usual_price**2])
    return (gap[:, :, None] * loss[:, None, :]).astype(np.float32)


def gap_losses(best: Any, taken: Any, penalties: Any) -> Any:
    """[n, heads, 2], from values of that shape and the matrices of `gap_penalties`."""
    gap = best - taken
    return gap[..., :1] * penalties[:, REWARD] + gap[..., 1:] * penalties[:, COST]


def points(q: Array, allowed: Array) -> tuple[Array, Array]:
    """Every (action, head) as a point: cost and reward, each [n, actions * heads]."""
    cost = np.where(allowed[:, :, None], q[..., COST], np.inf).reshape(len(q), -1)
    return cost, np.ascontiguousarray(q[..., REWARD]).reshape(len(q), -1)


def budgeted_choices(
    q: Array, allowed: Array, budget: Array, max_price: float
) -> tuple[Array, Array, Array]:
    """The greedy mixture of each row's points, as (low, high, p_high).

    It never gives up more than `max_price` of reward to save a unit of cost.

    A budget of -inf asks for the least cost at every step, so it keeps to the first head.
    """
    chosen = np.empty(len(q), np.int64), np.empty(len(q), np.int64), np.empty(len(q))
    budget = np.ascontiguousarray(budget, np.float64)
    compiled().budgeted_choices(q, np.ascontiguousarray(allowed), budget, *chosen, max_price)
    return chosen


def budgeted_values(q: Any, allowed: Any, budgets: Array, max_price: float) -> Any:
    """The values of `budgeted_choices` at each row's rising `budgets`, [n, heads]."""
    if not isinstance(q, np.ndarray):
        return portable.budgeted_values(q, allowed, budgets, max_price)
    values = np.empty((*budgets.shape, 2), q.dtype)
    compiled().budgeted_values(q, np.ascontiguousarray(allowed), budgets, values, max_price)
    return values


def tree_backup(
    q: Array,
    choices: list[Array],
    signals: Array,
    discounts: Array,
    next_action: Array,
    out: Array,
) -> None:
    """Fill `out`, [n, heads, 2], backwards with targets for fixed policies.

    `q`, [n, points, 2], and each head's (low, high, p_high) are for the next states. Where a head
    chooses `next_action`, the one logged in row i + 1, that row's target stands in for `q`.
    """
    low, high, p_high = choices
    compiled().tree_backup(q, low, high, p_high, signals, discounts, next_action, out)

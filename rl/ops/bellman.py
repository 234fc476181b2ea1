"""Bellman maths. `q` is [n, actions, heads, 2] and values are [n, heads, 2]: (reward, cost)."""

import numpy as np

from rl.kinds import Array
from rl.ops.mixture import mixture_values

REWARD, COST = 0, 1


def targets(
    reward: Array, cost: Array, ended: Array, next_values: Array, gamma: float, gamma_c: float
) -> Array:
    """One step's signals, [n], plus the discounted next values. `ended` may be a chance."""
    heads = next_values.shape[1]
    discounts = np.tile(np.array([gamma, gamma_c], next_values.dtype), heads)
    backed_up: Array = (next_values.reshape(len(ended), -1) * discounts).reshape(-1, heads, 2)
    backed_up *= (1 - ended.astype(next_values.dtype))[:, None, None]
    backed_up[..., REWARD] += reward[:, None]
    backed_up[..., COST] += cost[:, None]
    return backed_up


def penalised_values(q: Array, allowed: Array, multipliers: Array) -> Array:
    """Each head's values under its allowed action of greatest reward - multiplier * cost."""
    from rl.ops import kernels

    values = np.empty((len(q), q.shape[2], 2), q.dtype)
    kernels.penalised_values(q, np.ascontiguousarray(allowed), multipliers, values)
    return values


def points(q: Array, allowed: Array) -> tuple[Array, Array]:
    """Every (action, head) as a point: cost and reward, each [n, actions * heads]."""
    cost = np.where(allowed[:, :, None], q[..., COST], np.inf).reshape(len(q), -1)
    return cost, np.ascontiguousarray(q[..., REWARD]).reshape(len(q), -1)


def least_budget(cost: Array, reward: Array, max_price: float) -> Array:
    """The cost, [n], below which a saving gives up over `max_price` reward per unit.

    In a learned Q such savings are noise. Chasing them makes "the cheapest point" arbitrary, and
    a policy with no budget then gives up reward that is free.
    """
    worthwhile = np.argmax(reward - np.float32(max_price) * cost, axis=1)
    return cost[np.arange(len(cost)), worthwhile].astype(np.float64)


def budgeted_values(q: Array, allowed: Array, budgets: Array, max_price: float) -> Array:
    """The greedy mixture's values at each row's rising `budgets`, [n, heads].

    A first budget of -inf asks for the least cost at every step, so it keeps to the first head.
    """
    cost, reward = points(q, allowed)
    floor = least_budget(cost, reward, max_price)
    values = mixture_values(cost, reward, np.maximum(budgets, floor[:, None]))
    if np.isneginf(budgets[:, 0]).all():
        first = np.ascontiguousarray(q[:, :, :1])
        values[:, :1] = penalised_values(first, allowed, np.array([max_price]))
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
    from rl.ops import kernels

    low, high, p_high = choices
    kernels.tree_backup(q, low, high, p_high, signals, discounts, next_action, out)

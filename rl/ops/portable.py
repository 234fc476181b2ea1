"""The greedy mixture in whole-array operations, for any library that follows the array API.

It makes the same choices as the compiled loop, where no such loop can run: on a GPU, and in ONNX.
"""

from itertools import count
from math import inf
from typing import Any

import numpy as np

from rl.types import Array


def pick(xp: Any, values: Any, column: Any) -> Any:
    """One entry of each row: [n, m] and [n, k] to [n, k]."""
    return xp.take_along_axis(values, column, axis=1)


def best(xp: Any, values: Any, among: Any) -> Any:
    """[n, 1]: the first column of greatest values among those marked."""
    return xp.argmax(xp.where(among, values, -inf), axis=1, keepdims=True)


def least_budget(xp: Any, cost: Any, reward: Any, present: Any, max_multiplier: float) -> Any:
    """[n, 1]: the cost below which saving a unit gives up more than `max_multiplier` of reward."""
    return pick(xp, cost, best(xp, reward - max_multiplier * cost, present))


def mixtures(
    xp: Any, cost: Any, reward: Any, present: Any, budgets: Any, rounds: int | None = None
) -> tuple[Any, Any, Any]:
    """`low`, `high` and `p_high`, each [n, k], for [n, m] points and [n, k] budgets.

    Each round narrows a chord onto the hull. A graph cannot look at values, so it states how many
    `rounds` to make; if they are too few, the mixture is still within the budget.
    """
    cheapest, richest = (pick(xp, v, best(xp, v, present)) for v in (-cost, reward))
    low = best(xp, reward, present & (-cost == cheapest))
    high = best(xp, -cost, present & (reward == richest))
    low = xp.where(budgets >= pick(xp, cost, high), high, low)
    for made in count():
        high = xp.where(budgets <= pick(xp, cost, low), low, high)
        c_low, c_high, r_low, r_high = (pick(xp, v, j) for v in (cost, reward) for j in (low, high))
        run = xp.where(c_high > c_low, c_high - c_low, 1.0)
        if made == rounds:
            break
        beyond = cost[:, None, :] - c_low[:, :, None]
        height = (
            reward[:, None, :] - r_low[:, :, None] - beyond * ((r_high - r_low) / run)[..., None]
        )
        inside = present[:, None, :] & (beyond > 0) & (cost[:, None, :] < c_high[:, :, None])
        height = xp.where(inside, height, 0.0)
        inner, found = xp.argmax(height, axis=2), xp.max(height, axis=2) > 0
        if rounds is None and not xp.any(found):
            break
        affordable = pick(xp, cost, inner) <= budgets
        low = xp.where(found & affordable, inner, low)
        high = xp.where(found & ~affordable, inner, high)
    return low, high, xp.where(c_high > c_low, (budgets - c_low) / run, 0.0)


def penalised_values(q: Any, allowed: Any, multipliers: Array) -> Any:
    xp = _namespace(q)
    penalties = xp.asarray(multipliers, device=q.device)
    values = q[..., 0] - xp.sum(penalties * q[..., 1:], axis=-1)
    return pick(xp, q, best(xp, values, allowed[:, :, None])[..., None])[:, 0]


def budgeted_values(q: Any, allowed: Any, budgets: Array, max_multiplier: float) -> Any:
    xp = _namespace(q)
    reward, cost = (xp.reshape(q[..., part], (q.shape[0], -1)) for part in (0, 1))
    present = xp.reshape(xp.broadcast_to(allowed[:, :, None], q.shape[:3]), cost.shape)
    limits = xp.asarray(budgets, dtype=q.dtype, device=q.device)
    floor = least_budget(xp, cost, reward, present, max_multiplier)
    low, high, p_high = mixtures(xp, cost, reward, present, xp.maximum(limits, floor))
    ends = [(pick(xp, v, low), pick(xp, v, high)) for v in (reward, cost)]
    values = xp.stack([first + p_high * (second - first) for first, second in ends], axis=2)
    safest = penalised_values(q[:, :, :1], allowed, np.array([max_multiplier]))
    values[:, :1] = xp.where(limits[:, :1, None] == -inf, safest, values[:, :1])
    return values


def _namespace(array: Any) -> Any:
    from array_api_compat import array_namespace

    return array_namespace(array)

"""Compiled loops over rows of (cost, reward) points. An infinite cost marks an absent point."""

import numpy as np
from numba import njit

from rl.kinds import Array


@njit(cache=True, nogil=True, inline="always")
def _ends(cost: Array, reward: Array) -> tuple[int, int]:
    """The two ends of the useful hull: the best of the cheapest, the cheapest of the best."""
    cheap = rich = 0
    for j in range(1, len(cost)):
        c, r = cost[j], reward[j]
        if c < cost[cheap] or (c == cost[cheap] and r > reward[cheap]):
            cheap = j
        if c < np.inf and (
            r > reward[rich] or (r == reward[rich] and c < cost[rich]) or cost[rich] == np.inf
        ):
            rich = j
    return cheap, rich


@njit(cache=True, nogil=True, inline="always")
def _above_chord(cost: Array, reward: Array, low: int, high: int) -> int:
    """The point farthest above the chord from `low` to `high`, or -1 if that is a hull edge."""
    c_low, c_high, r_low = np.float64(cost[low]), np.float64(cost[high]), np.float64(reward[low])
    slope = (reward[high] - r_low) / (c_high - c_low)
    farthest, greatest = -1, 0.0
    for j in range(len(cost)):
        height = (reward[j] - r_low) - (cost[j] - c_low) * slope
        # Staying strictly inside the chord ends the search even where rounding lies.
        if height > greatest and c_low < cost[j] < c_high:
            farthest, greatest = j, height
    return farthest


@njit(cache=True, nogil=True, error_model="numpy")
def mixtures(
    cost: Array, reward: Array, budget: Array, lows: Array, highs: Array, p_high: Array
) -> None:
    """One budget needs one hull edge, so narrow a chord onto it instead of building the hull."""
    for i in range(len(cost)):
        c, r, limit = cost[i], reward[i], budget[i]
        low, high = _ends(c, r)
        if limit >= c[high]:
            low = high
        while low != high:
            if limit <= c[low]:
                high = low
                break
            inner = _above_chord(c, r, low, high)
            if inner < 0:
                break
            if c[inner] <= limit:
                low = inner
            else:
                high = inner
        lows[i], highs[i] = low, high
        c_low = np.float64(c[low])
        p_high[i] = 0.0 if low == high else (limit - c_low) / (c[high] - c_low)


@njit(cache=True, nogil=True, error_model="numpy")
def _hull(cost: Array, reward: Array, corners: Array) -> int:
    """Write the useful hull's (cost, reward) corners into `corners`, and return their count.

    Each point is dropped or inserted in turn. Neighbouring points tend to lie close together,
    so the search for its place starts from the last one.
    """
    count = at = 0
    for j in range(len(cost)):
        c, r = cost[j], reward[j]
        if c == np.inf:
            continue
        while at > 0 and corners[at - 1, 0] > c:
            at -= 1
        while at < count and corners[at, 0] <= c:
            at += 1
        if at > 0 and (
            r <= corners[at - 1, 1] or (at < count and not _bulges(corners, at - 1, at, c, r))
        ):
            continue
        left, right = at, at
        while left > 0 and (
            corners[left - 1, 0] == c or (left > 1 and _bulges(corners, left - 2, left - 1, c, r))
        ):
            left -= 1
        while right < count and (
            corners[right, 1] <= r
            or (right + 1 < count and _bulges(corners, right, right + 1, c, r))
        ):
            right += 1
        shift = left + 1 - right
        if shift > 0:
            for k in range(count - 1, right - 1, -1):
                corners[k + 1, 0], corners[k + 1, 1] = corners[k, 0], corners[k, 1]
        elif shift < 0:
            for k in range(right, count):
                corners[k + shift, 0], corners[k + shift, 1] = corners[k, 0], corners[k, 1]
        corners[left, 0], corners[left, 1] = c, r
        count, at = count + shift, left + 1
    return count


@njit(cache=True, nogil=True, inline="always")
def _bulges(corners: Array, a: int, b: int, cost: float, reward: float) -> bool:
    """Whether the point lies above the line through corners `a` and `b`."""
    run, rise = corners[b, 0] - corners[a, 0], corners[b, 1] - corners[a, 1]
    return bool((reward - corners[a, 1]) * run > (cost - corners[a, 0]) * rise)


@njit(cache=True, nogil=True, error_model="numpy")
def mixture_values(cost: Array, reward: Array, budgets: Array, values: Array) -> None:
    """Many budgets share one hull, and being in rising order, one walk along it."""
    corners = np.empty((cost.shape[1], 2))
    for i in range(len(cost)):
        last, at = _hull(cost[i], reward[i], corners) - 1, 0
        for k in range(budgets.shape[1]):
            limit = budgets[i, k]
            while at < last and corners[at + 1, 0] <= limit:
                at += 1
            c, r = corners[at, 0], corners[at, 1]
            if at < last and limit > c:
                r += (limit - c) / (corners[at + 1, 0] - c) * (corners[at + 1, 1] - r)
                c = limit
            values[i, k, 0], values[i, k, 1] = r, c


@njit(cache=True, nogil=True)
def penalised_values(q: Array, allowed: Array, multipliers: Array, values: Array) -> None:
    for i in range(q.shape[0]):
        for k in range(q.shape[2]):
            best, greatest = 0, -np.inf
            for a in range(q.shape[1]):
                worth = q[i, a, k, 0] - multipliers[k] * q[i, a, k, 1]
                if worth > greatest and allowed[i, a]:
                    best, greatest = a, worth
            values[i, k, 0], values[i, k, 1] = q[i, best, k, 0], q[i, best, k, 1]


@njit(cache=True, nogil=True)
def tree_backup(
    q: Array,
    low: Array,
    high: Array,
    p_high: Array,
    signals: Array,
    discounts: Array,
    next_action: Array,
    targets: Array,
) -> None:
    heads = low.shape[1]
    for i in range(len(q) - 1, -1, -1):
        logged = next_action[i] * heads
        for k in range(heads):
            for v in range(2):
                value, p = 0.0, np.float64(p_high[i, k])
                for point, chance in (low[i, k], 1 - p), (high[i, k], p):
                    seen = logged <= point < logged + heads
                    value += chance * (
                        targets[i + 1, point - logged, v] if seen else q[i, point, v]
                    )
                targets[i, k, v] = signals[i, v] + discounts[i, v] * value

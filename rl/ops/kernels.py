"""Compiled loops over (cost, reward) points. An infinite cost marks an absent point.

They share a file because numba's cache does not notice when a loop in another one changes.
"""

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

LOW_HALF = 2**32 - 1


@njit(nogil=True)
def _ends(cost: Array, reward: Array) -> tuple[int, int]:
    """The two ends of the useful hull: the best of the cheapest, the cheapest of the best."""
    cheapest = 0
    min_cost = np.inf
    reward_of_cheapest = -np.inf
    best = 0
    max_reward = -np.inf
    cost_of_best = np.inf
    for j in range(len(cost)):
        c = cost[j]
        r = reward[j]
        if (c > min_cost) & (r < max_reward):
            continue
        if c < min_cost or (c == min_cost and r > reward_of_cheapest):
            cheapest = j
            min_cost = c
            reward_of_cheapest = r
        if c < np.inf and (r > max_reward or (r == max_reward and c < cost_of_best)):
            best = j
            max_reward = r
            cost_of_best = c
    return cheapest, best


@njit(nogil=True, error_model="numpy")
def _above_chord(cost: Array, reward: Array, low: int, high: int) -> int:
    """The point farthest above the chord from `low` to `high`, or -1 if that is a hull edge."""
    c_low = np.float64(cost[low])
    c_high = np.float64(cost[high])
    r_low = np.float64(reward[low])
    slope = (reward[high] - r_low) / (c_high - c_low)
    best = 0
    for j in range(len(cost)):
        height = (reward[j] - r_low) - (cost[j] - c_low) * slope
        # Staying strictly inside the chord ends the search even where rounding lies.
        above = (height > 0) & (c_low < cost[j]) & (cost[j] < c_high)
        # A search for the greatest integer is vectorised, and one for a float is not. Any point
        # above will do, so half of the height's bits give way to its column.
        best = max(best, (np.float64(height).view(np.int64) | LOW_HALF) - j if above else 0)  # type: ignore[assignment]
    return LOW_HALF - (best & LOW_HALF) if best else -1


@njit(nogil=True, error_model="numpy")
def mixture(cost: Array, reward: Array, budget: float) -> tuple[int, int, float]:
    """(low, high, p_high) for [m] points, as `greedy_mixture` gives them.

    One budget needs one hull edge, so it narrows a chord onto that instead of building the hull.
    """
    low, high = _ends(cost, reward)
    if budget >= cost[high]:
        low = high
    while low != high:
        if budget <= cost[low]:
            high = low
            break
        inner = _above_chord(cost, reward, low, high)
        if inner < 0:
            break
        if cost[inner] <= budget:
            low = inner
        else:
            high = inner
    c_low = np.float64(cost[low])
    return low, high, 0.0 if low == high else (budget - c_low) / (cost[high] - c_low)


@njit(nogil=True)
def mixtures(
    cost: Array, reward: Array, budget: Array, low: Array, high: Array, p_high: Array, finite: Array
) -> None:
    """For [n, m] points and [n] budgets, fill the [n] mixtures, and whether each row is finite."""
    for i in range(len(cost)):
        c = cost[i]
        r = reward[i]
        is_finite = True
        for j in range(len(c)):
            is_finite &= (abs(c[j]) < np.inf) & (abs(r[j]) < np.inf)
        finite[i] = is_finite
        low[i], high[i], p_high[i] = mixture(c, r, budget[i])


@njit(nogil=True, error_model="numpy")
def _hull(cost: Array, reward: Array, corners: Array) -> int:
    """Write the useful hull's (cost, reward) corners into `corners`, and return their count.

    Each point is dropped or inserted in turn. Neighbouring points tend to lie close together,
    so the search for its place starts from the last one.
    """
    count = 0
    at = 0
    for j in range(len(cost)):
        c = cost[j]
        r = reward[j]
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
        left = at
        right = at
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
                corners[k + 1, 0] = corners[k, 0]
                corners[k + 1, 1] = corners[k, 1]
        elif shift < 0:
            for k in range(right, count):
                corners[k + shift, 0] = corners[k, 0]
                corners[k + shift, 1] = corners[k, 1]
        corners[left, 0] = c
        corners[left, 1] = r
        count += shift
        at = left + 1
    return count


@njit(nogil=True, inline="always")
def _bulges(corners: Array, a: int, b: int, cost: float, reward: float) -> bool:
    """Whether the point lies above the line through corners `a` and `b`."""
    run = corners[b, 0] - corners[a, 0]
    rise = corners[b, 1] - corners[a, 1]
    return bool((reward - corners[a, 1]) * run > (cost - corners[a, 0]) * rise)


@njit(nogil=True, error_model="numpy")
def _walk(corners: Array, count: int, budgets: Array, floor: float, values: Array) -> None:
    """Many budgets share one hull, and being in rising order, one walk along it."""
    last = count - 1
    at = 0
    for k in range(len(budgets)):
        limit = max(budgets[k], floor)
        while at < last and corners[at + 1, 0] <= limit:
            at += 1
        c = corners[at, 0]
        r = corners[at, 1]
        if at < last and limit > c:
            r += (limit - c) / (corners[at + 1, 0] - c) * (corners[at + 1, 1] - r)
            c = limit
        values[k, 0] = r
        values[k, 1] = c


@njit(nogil=True, inline="always")
def greedy_action(q: Array, allowed: Array, head: int, by_cost: tuple[Array, ...], k: int) -> int:
    """For one state: `q` is [actions, heads, 1 + costs]. Cost c's multiplier is `by_cost[c][k]`.

    A tuple's length is known when the loop is compiled, so one cost pays nothing for the others.
    """
    best = 0
    greatest = -np.inf
    for a in range(len(q)):
        value = np.float64(q[a, head, 0])
        for c in range(len(by_cost)):
            value -= by_cost[c][k] * q[a, head, 1 + c]
        if value > greatest and allowed[a]:
            best = a
            greatest = value
    return best


@njit(nogil=True)
def _points(q: Array, allowed: Array, heads: int, max_multiplier: float, out: Array) -> float:
    """Write one state's costs and rewards into `out`, absent beyond `heads`. Returns the floor.

    The floor is the cost below which a saving gives up over `max_multiplier` reward per unit. In a
    learned Q such savings are noise. Chasing them makes "the cheapest point" arbitrary, and a
    policy with no budget then gives up reward that is free.
    """
    floor = np.inf
    greatest = -np.inf
    steepest = np.float32(max_multiplier)
    j = 0
    for a in range(q.shape[0]):
        present = heads if allowed[a] else 0
        for k in range(q.shape[1]):
            c = q[a, k, 1] if k < present else np.float32(np.inf)
            r = q[a, k, 0]
            out[0, j] = c
            out[1, j] = r
            j += 1
            if r - steepest * c > greatest:
                floor = float(c)
                greatest = r - steepest * c
    return floor


@njit(nogil=True)
def budgeted_choices(
    q: Array, allowed: Array, budget: Array, low: Array, high: Array, p_high: Array, steepest: float
) -> None:
    """Fill the [n] mixtures of `bellman.budgeted_choices`."""
    points = np.empty((2, q.shape[1] * q.shape[2]), q.dtype)
    for i in range(len(q)):
        heads = 1 if budget[i] == -np.inf else q.shape[2]
        floor = _points(q[i], allowed[i], heads, steepest, points)
        low[i], high[i], p_high[i] = mixture(points[0], points[1], max(budget[i], floor))


@njit(nogil=True)
def budgeted_draw(
    q: Array, allowed: Array, budget: float, steepest: float, uniform: float
) -> tuple[int, int]:
    """One state's action and head, drawn from its choice. `q` is [actions, heads, 2]."""
    heads = q.shape[1]
    points = np.empty((2, len(q) * heads), q.dtype)
    floor = _points(q, allowed, 1 if budget == -np.inf else heads, steepest, points)
    low, high, p_high = mixture(points[0], points[1], max(budget, floor))
    return divmod(high if uniform < p_high else low, heads)


@njit(nogil=True)
def budgeted_values(
    q: Array, allowed: Array, budgets: Array, values: Array, steepest: float
) -> None:
    """Fill the [n, heads, 2] values of `bellman.budgeted_values`."""
    points = np.empty((2, q.shape[1] * q.shape[2]), q.dtype)
    corners = np.empty((points.shape[1], 2))
    for i in range(len(q)):
        floor = _points(q[i], allowed[i], q.shape[2], steepest, points)
        _walk(corners, _hull(points[0], points[1], corners), budgets[i], floor, values[i])
        if budgets[i, 0] == -np.inf:
            best = greedy_action(q[i], allowed[i], 0, (np.full(1, steepest),), 0)
            values[i, 0, 0] = q[i, best, 0, 0]
            values[i, 0, 1] = q[i, best, 0, 1]

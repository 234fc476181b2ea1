"""The corners of a frontier, from a solver for any one multiplier.

The slope of a face between known corners is the multiplier that finds the next. That is the chord
method of Aneja and Nair (1979), and optimistic linear support (Roijers et al., 2015).
"""

from collections.abc import Callable
from math import inf

import numpy as np

from rl.ops.coverage import coverage_set, multipliers_between, spread_multipliers
from rl.ops.linear_program import ParametricProgram, in_units
from rl.types import Array

FAR = 1e9  # a multiplier this many times the usual one cares only for its cost
FIRST_CORNERS, REFINEMENTS = 20, 3
# A share of the range of a cost. It is well within what the dial takes for no saving at all.
SLIVER = 0.001
CLEARLY_MORE = 0.02  # a share of the range of the reward; set by hand

Corners = dict[tuple[float, ...], Array]  # the reward and costs of each, by its multipliers
ValueAt = Callable[[Array], Array]  # from multipliers to the best policy's reward and costs


def frontier_points(value_at: ValueAt, units: Array, limit: float = inf) -> Corners:
    """The reward and costs of up to about `limit` corners, by their multipliers.

    `units` are the sizes of the reward and the costs. The extremes come first, and the largest
    faces are split first.
    """
    found = {tuple(each): value_at(each) for each in _extremes(units)}
    split: set[tuple[int, ...]] = set()
    while len(found) < limit:
        program = ParametricProgram.of(points := np.array(list(found.values())))
        faces = np.where(program.bases < len(points), program.bases, program.bases[:, :1])
        sides = np.ptp(in_units(points)[0][faces], axis=1)
        sizes, keys = sides[:, 0] * sides[:, 1:].max(axis=1), list(map(tuple, program.bases))
        waiting = [i for i in np.argsort(-sizes) if sizes[i] > 0 and keys[i] not in split]
        if not waiting:
            break
        for i in waiting[: int(min(limit - len(found), 1 + len(found) // 2))]:
            split.add(keys[i])
            _add_if_new(found, program.shadow_prices[i], value_at, units)
    return found


def rough_multipliers(value_at: ValueAt, units: Array, limit: int) -> Array:
    """The multipliers of the first corners, and for each further cost some that weigh it anew."""
    corners = limit // (len(units) - 1) ** 3
    found = list(frontier_points(value_at, units, corners))
    return np.vstack([found, spread_multipliers(_usual(units), limit - corners, 10)])


def covering_multipliers(value_at: ValueAt, units: Array, limit: int) -> Array:
    """About `limit` rows of multipliers, whose best policies cover the frontier."""
    found = frontier_points(value_at, units, max(FIRST_CORNERS, limit // 2))
    # The largest faces lie far out, so the rest are sought where budgets are likely to be set.
    for _ in range(REFINEMENTS):
        for multipliers in multipliers_between(np.array(list(found.values())), limit):
            _add_if_new(found, multipliers, value_at, units)
    multipliers, points = np.array(list(found)), np.array(list(found.values()))
    if len(found) <= limit:
        return multipliers
    return multipliers[coverage_set(points, limit, needed=np.arange(len(_extremes(units))))]


def nearly_safest_multipliers(value_at: ValueAt, units: Array) -> Array:
    """[0 or 1, costs]: the multiplier of a policy that is all but safest and earns clearly more.

    The safest policy gives up any reward for any saving, even one that is only its model's noise.
    The face beside it is too thin in cost for the search of corners to split. With several costs
    there is none, since a budget that cannot be met then plays a mixture, and not the safest.
    """
    usual = _usual(units)
    none = np.zeros((0, len(usual)))
    if len(usual) > 1:
        return none
    safest = value_at(usual * FAR)
    reward_range, cost_range = value_at(usual / FAR) - safest
    if reward_range <= 0 or cost_range <= 0:
        return none
    # At this price, all the reward that there is could not pay for more than a sliver of cost.
    multiplier = np.array([reward_range / (SLIVER * cost_range)])
    earns_more = value_at(multiplier)[0] > safest[0] + CLEARLY_MORE * reward_range
    return multiplier[None] if earns_more else none


def _add_if_new(found: Corners, multipliers: Array, value_at: ValueAt, units: Array) -> None:
    multipliers = np.maximum(multipliers, _usual(units) / FAR)
    point, worth = value_at(multipliers), np.append(1, -multipliers)
    if point @ worth > (np.array(list(found.values())) @ worth).max() + 1e-4 * units[0]:
        found[tuple(multipliers)] = point


def _usual(units: Array) -> Array:
    return (units[0] or 1) / np.where(units[1:] > 0, units[1:], 1)


def _extremes(units: Array) -> Array:
    """The multipliers that ignore every cost, that avoid one alone, and that avoid them all."""
    usual = _usual(units)
    signs = np.vstack([np.full(len(usual), -1), 2 * np.eye(len(usual)) - 1, np.ones(len(usual))])
    return usual * FAR ** np.unique(signs, axis=0)

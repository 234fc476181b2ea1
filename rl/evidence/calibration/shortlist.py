"""Choosing settings from one pilot estimate of each, where no more episodes can be had."""

from typing import NamedTuple

import numpy as np

from rl.evidence.base import Measured
from rl.evidence.calibration.corners import fallbacks_among, most_corners, richest
from rl.families.base import Family
from rl.families.known_costs import takes_cheapest
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set
from rl.ops.mixture import upper_hull
from rl.types import Array

ROUNDING = 0.1  # estimates of a cost that differ by this share of their margin count as equal
WIDENING = 0.15  # n settings share the confidence, which widens margins by about √n times this
NEAR = 0.08  # as a share of the frontier's range of rewards, or of costs
WITH_UNDERSTUDIES = 8  # settings, at most


class Shortlist(NamedTuple):
    """The settings to measure, and those of them that play where no bound is within a budget."""

    settings: Array
    fallbacks: tuple[int, ...]


def shortlist(
    family: Family,
    pilot: Measured,
    never_costs: Array,
    widening: float = WIDENING,
    only_trusted: bool = False,
) -> Shortlist:
    """The corners of the `pilot`'s frontier. It and `never_costs` have a row for each setting."""
    known_safest = never_costs
    if not never_costs.any():
        is_cheapest = np.array([takes_cheapest(family, k) for k in range(len(never_costs))])
        known_safest = is_cheapest & family.task.is_priced
    safest = [_safest(pilot, c, known_safest, only_trusted) for c in range(family.task.cost_count)]
    # Each cost's safest setting may spend freely on the others, so one must save on all at once.
    needed = [*safest, _thriftiest(pilot)] if len(safest) > 1 else safest

    reward = pilot.mean[:, REWARD]
    is_rich_enough = reward >= reward[needed].min()
    is_trusted_enough = pilot.trusted >= pilot.trusted[needed].min()
    usable = np.flatnonzero(is_rich_enough & is_trusted_enough)
    points = np.column_stack([reward, pilot.bound])[usable]
    ends = np.union1d(usable.searchsorted(needed), [richest(points)])
    margins = widening * np.median(np.nan_to_num(pilot.margin[usable, COSTS]), axis=0)
    corners = usable[coverage_set(points, most_corners(len(safest)), margins, ends)]
    # The best of all may be played at large budgets even where the logs cannot vouch for it.
    settings = corners if only_trusted else np.union1d(corners, [richest(pilot.mean)])
    return Shortlist(settings, fallbacks_among(settings, pilot.mean[settings, COSTS], safest))


def with_understudies(settings: Array, pilot: Measured) -> Array:
    """The settings, and others near their frontier, in case a corner turns out untrusted."""
    if pilot.bound.shape[1] > 1:
        return settings
    cost, reward = pilot.mean[:, COST], pilot.mean[:, REWARD]
    hull = settings[upper_hull(cost[settings], reward[settings])]
    shortfall = np.interp(cost, cost[hull], reward[hull]) - reward
    is_near = pilot.trusted & (shortfall <= NEAR * np.ptp(reward[hull])) & (cost < cost[hull[-1]])
    while len(settings) < WITH_UNDERSTUDIES:
        room = np.abs(cost[:, None] - cost[settings]).min(axis=1) * is_near
        if room.max() <= NEAR * np.ptp(cost[hull]):
            break
        settings = np.union1d(settings, [room.argmax()])
    return settings


def _thriftiest(pilot: Measured) -> int:
    """The richest of the settings with the least of all costs, each in units of its range."""
    costs = pilot.mean[:, COSTS]
    ranges = np.ptp(costs, axis=0)
    total = (costs / np.where(ranges > 0, ranges, 1)).sum(axis=1)
    return int(np.lexsort((-pilot.mean[:, REWARD], total.round(6), ~pilot.trusted))[0])


def _safest(pilot: Measured, c: int, known_safest: Array, only_trusted: bool) -> int:
    """The richest setting with about the least of cost `c`, or of those known to have the least."""
    is_safe = known_safest
    if not known_safest.any():
        cost = pilot.mean[:, COST + c]
        bound = pilot.bound[:, c]
        least = np.lexsort((bound, ~pilot.trusted & only_trusted))[0]
        is_alike = cost <= cost[least] + ROUNDING * (bound[least] - cost[least])
        is_safe = is_alike & (pilot.trusted >= pilot.trusted[least])
    value = pilot.mean[:, REWARD] - np.nan_to_num(pilot.margin[:, REWARD]) / 2
    return int(np.where(is_safe, value, -np.inf).argmax())

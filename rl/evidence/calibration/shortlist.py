"""Choosing settings on the training episodes of logs, for the held-out ones to measure."""

import numpy as np

from rl.evidence.base import Measured
from rl.evidence.calibration.corners import Chosen, fallbacks_among, most_corners, richest
from rl.evidence.logs import LogEvidence
from rl.families.base import Family
from rl.families.known_costs import takes_cheapest
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set
from rl.types import Array

ROUNDING = 0.1  # estimates of a cost that differ by this share of their margin count as equal
WIDENING = 0.15  # n settings share the confidence, which widens margins by about √n times this


def shortlist(family: Family, evidence: LogEvidence, alpha: float, sure: Array) -> Chosen:
    pilot = evidence.pilot(family).with_free(sure)
    cheapest = np.array([takes_cheapest(family, k) for k in range(len(sure))])
    known = sure if sure.any() else cheapest & family.task.is_priced
    safest = [_safest(pilot, c, known) for c in range(family.task.cost_count)]
    reward = pilot.mean[:, REWARD]
    # Each cost's safest setting may spend freely on the others, so one must save on all at once.
    needed = [*safest, _thriftiest(pilot)] if safest[1:] else safest
    worthwhile = (reward >= reward[needed].min()) & (pilot.trusted >= pilot.trusted[needed].min())
    usable, points = np.flatnonzero(worthwhile), np.column_stack([reward, pilot.bound])
    ends = np.union1d(usable.searchsorted(needed), [richest(points[usable])])
    margins = WIDENING * np.median(np.nan_to_num(pilot.margin[usable, COSTS]), axis=0)
    corners = usable[coverage_set(points[usable], most_corners(len(safest)), margins, ends)]
    # The best of all is played at large budgets even where the logs cannot vouch for it.
    settings = np.union1d(corners, [richest(pilot.mean)])
    held_out = evidence.splits.held_out
    return Chosen(
        settings,
        evidence.measure(family, settings.tolist(), alpha),
        sure[settings],
        reward[settings].tolist(),
        fallbacks_among(settings, pilot.mean[settings, COSTS], safest),
        pilot.mean,
        held_out.episodes,
        len(held_out),
    )


def _thriftiest(pilot: Measured) -> int:
    """The richest of the settings with the least of all costs, each in units of its range."""
    costs = pilot.mean[:, COSTS]
    ranges = np.ptp(costs, axis=0)
    total = (costs / np.where(ranges > 0, ranges, 1)).sum(axis=1)
    return int(np.lexsort((-pilot.mean[:, REWARD], total.round(6), ~pilot.trusted))[0])


def _safest(pilot: Measured, c: int, known: Array) -> int:
    """The richest setting with about the least of a cost, or of those `known` to have the least."""
    cost, bound, margin = pilot.mean[:, COST + c], pilot.bound[:, c], np.nan_to_num(pilot.margin)
    least = bound.argmin()
    alike = cost <= cost[least] + ROUNDING * (bound[least] - cost[least])
    safe = known if known.any() else alike & (pilot.trusted >= pilot.trusted[least])
    return int(np.where(safe, pilot.mean[:, REWARD] - margin[:, REWARD] / 2, -np.inf).argmax())

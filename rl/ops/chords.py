"""The corners of a frontier, from a solver for any one multiplier (Aneja and Nair, 1979).

The slope of the chord between two known corners is the multiplier that finds the next.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from math import inf

from rl.types import Array

FAR = 1e9  # a multiplier this many times the usual one cares only for the cost


def frontier_points(
    value_at: Callable[[float], Array], units: tuple[float, float], limit: float = inf
) -> dict[float, Array]:
    """Each multiplier's (reward, cost). `units` are their sizes. Long chords are split first."""
    price = (units[0] or 1) / (units[1] or 1)
    found = {each: value_at(each) for each in (FAR * price, price / FAR)}
    chords = [(0.0, *found)]
    while chords and len(found) < limit:
        _, low, high = heappop(chords)
        gain, extra = found[high] - found[low]
        if extra <= 1e-9 * units[1] or gain <= 0:
            continue
        point = value_at(slope := float(gain / extra))
        if (point - found[low]) @ (1, -slope) > 1e-4 * units[0]:
            found[slope] = point
            for ends in (low, slope), (slope, high):
                heappush(chords, (-float((found[ends[1]] - found[ends[0]]).prod()), *ends))
    return found

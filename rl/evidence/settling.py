"""How much more data would settle a question that an interval leaves open."""

from math import ceil, floor, inf, log10, sqrt

from scipy import special

from rl.evidence.base import TAIL

POWER = 0.8  # the chance that the larger sample settles it, if the estimate is the truth
FOR_POWER = float(1 + special.ndtri(POWER) / special.ndtri(1 - TAIL))
FEWEST_MORE, MOST_MORE = 10, 10**9


def growth_needed(gap: float, margin: float, sampling_margin: float | None = None) -> float:
    """The factor by which a sample must grow for one side of its interval to be within `gap`.

    Of that side's `margin`, the part from sampling shrinks with the root of the sample's size.
    The rest allows for an episode that was not seen, and shrinks with the size itself.
    """
    if not (gap > 0 and margin < inf):
        return inf
    sampling = margin if sampling_margin is None else min(sampling_margin, margin)
    unseen_squared = margin**2 - sampling**2
    sampling_squared = (FOR_POWER * sampling) ** 2
    root = sqrt(sampling_squared**2 + 4 * unseen_squared * gap**2)
    return (sampling_squared + root) / (2 * gap**2)


def more_needed(count: float, growth: float) -> int | None:
    """How many to add to `count`, rounded up to two digits. None if no feasible number would do."""
    more = max(count * (growth - 1), FEWEST_MORE)
    if not more <= MOST_MORE:
        return None
    unit = 10 ** (floor(log10(more)) - 1)
    return int(ceil(more / unit) * unit)

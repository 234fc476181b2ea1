"""Whether a budget is kept, is not, or cannot be told yet."""

from math import inf, isnan

from rl.evidence.settling import growth_needed
from rl.reporting.tables.intervals import Ends

KEPT = "kept"
WITHIN_ERROR = "kept within error"
CANNOT_TELL = "cannot tell"
NOT_MET = "budget not met"
STATUSES = [KEPT, WITHIN_ERROR, CANNOT_TELL, NOT_MET]  # from the best to the worst
SLIGHT_EXCESS = 0.25  # set by hand: the share of a budget that "within error" may stand for


def status_of(cost: Ends, budget: float, is_certified: bool) -> str:
    """A budget is kept if the interval shows so, or if the mean bears out a certificate."""
    if cost.mean > budget and not cost.low <= budget:
        return NOT_MET
    if cost.high <= budget or (is_certified and cost.mean <= budget):
        return KEPT
    if is_certified and cost.mean - budget <= SLIGHT_EXCESS * abs(budget):
        return WITHIN_ERROR
    return CANNOT_TELL


def growth_to_clear(cost: Ends, budget: float, sampling_margin: float | None) -> float:
    """The factor by which the episodes must grow, for the interval to clear the budget."""
    if isnan(cost.high):
        return inf
    margin = cost.mean - cost.low if cost.mean > budget else cost.high - cost.mean
    return growth_needed(abs(cost.mean - budget), margin, sampling_margin)

"""Where a period will end if it goes on as it has, and what keeps it short of its total."""

from enum import Enum, auto
from typing import NamedTuple

from rl.deploy.ledger.amounts import from_units
from rl.deploy.ledger.pacing import BEYOND_THE_LARGEST, Pacer
from rl.deploy.ledger.reserving import margin_for

ENOUGH = 0.9  # of a total; a period that will end below this is not on track
ENOUGH_IF_LATE = 0.93  # where costs are late, that end is in doubt, so a warning comes sooner
LEAST_SEEN = 0.15  # of the period, before costs that have not matured are taken never to
STALLED = 0.65  # the share of the episodes that must be immature for that


class Obstacle(Enum):
    BOLDEST = auto()
    OTHER_COST = auto()
    LARGE_COSTS = auto()
    LATE_COSTS = auto()
    HARD_RESERVE = auto()
    NOT_ACTED = auto()
    RELEASED_LATE = auto()


class Projection(NamedTuple):
    """For one cost."""

    total: float
    obstacle: Obstacle | None = None
    unconfirmed: float | None = None  # where it ends if open episodes cost nothing, if far lower


def projections(pacer: Pacer) -> list[Projection]:
    aims = [each.left / max(pacer.to_act, 1e-9) / each.reserve.ratio for each in pacer.outlooks]
    pace = pacer.expectations.setting_for(aims).expected
    return [_projection(pacer, index, each) for index, each in enumerate(pace)]


def _projection(pacer: Pacer, index: int, pace: float) -> Projection:
    """`pace` is what the dial expects of an episode, where it spends all totals evenly."""
    outlook = pacer.outlooks[index]
    total = pacer.terms.total[index]
    profile = pacer.expectations.profiles[index]
    started = pacer.accounts.started
    to_come = pacer.to_come or 0
    elapsed = started / (started + to_come) if started else 0.0
    is_stalled = elapsed >= LEAST_SEEN and outlook.reserve.immature > STALLED * started
    committed = outlook.spent + outlook.pending
    capacity = outlook.reserve.ratio * pace * pacer.to_act
    held, obstacle = _held_at_the_end(pacer, index, elapsed, is_stalled)
    room = max(0.0, outlook.left - held)
    least = 0.0 if pacer.expectations.can_sit_out or pacer.is_promised else outlook.floor
    end = committed + max(least, min(capacity, room))
    if pacer.is_promised:
        end = min(end, max(total, outlook.spent))
    if not to_come and outlook.left > 2 * outlook.held:
        obstacle = Obstacle.RELEASED_LATE
        if outlook.reserve.ratio * profile.high * started < total:
            obstacle = Obstacle.BOLDEST
        elif pacer.accounts.acting_share < ENOUGH:
            obstacle = Obstacle.NOT_ACTED
    elif to_come and capacity < room:
        is_bold = pace >= ENOUGH * profile.high or not pacer.terms.costs
        obstacle = Obstacle.BOLDEST if is_bold else Obstacle.OTHER_COST
    # What is only expected of episodes that never mature may never be spent.
    if is_stalled and outlook.pending > (1 - ENOUGH) * committed and outlook.spent > 0:
        unconfirmed = end * outlook.spent / committed
        if unconfirmed < ENOUGH * total:
            return Projection(
                end, obstacle if end < ENOUGH * total else Obstacle.LATE_COSTS, unconfirmed
            )
    enough = ENOUGH_IF_LATE if to_come and obstacle is Obstacle.LATE_COSTS else ENOUGH
    return Projection(end, obstacle if end < enough * total else None)


def _held_at_the_end(
    pacer: Pacer, index: int, elapsed: float, is_stalled: bool
) -> tuple[float, Obstacle]:
    """What will be kept back beyond the expected costs, and the chief reason."""
    outlook = pacer.outlooks[index]
    reserve = outlook.reserve
    total = pacer.terms.total[index]
    growth = 1 / max(elapsed, LEAST_SEEN)  # of whatever piles up all period
    if pacer.is_promised and not pacer.is_hard:
        return 0.0, Obstacle.LATE_COSTS
    if pacer.is_promised:
        one_more = float(pacer.expectations.task.maxima[index])
        reserved = from_units(pacer.accounts.by_cost[index].reserved)
        late = max(0.0, reserved - outlook.pending)
        if is_stalled:
            late = total * late / max(outlook.spent + reserved, 1e-300)
        return one_more + late, Obstacle.HARD_RESERVE
    one_more = BEYOND_THE_LARGEST * outlook.sizes.largest
    late = max(0.0, outlook.held - one_more)
    if pacer.to_come:
        late += (growth - 1) * reserve.stragglers / 2
    if is_stalled and pacer.to_come:
        doubt = reserve.ratio_error / reserve.ratio
        margin = margin_for(total, doubt, outlook.sizes.dispersion, pacer.z)
        late = max(late, total * margin / max(total + margin, 1e-300))
    return one_more + late, Obstacle.LATE_COSTS if late > one_more else Obstacle.LARGE_COSTS

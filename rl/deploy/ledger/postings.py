"""What one episode, as it now stands, adds to the accounts."""

from enum import StrEnum
from typing import NamedTuple

from rl.data.task import Task
from rl.deploy.ledger.amounts import from_units, in_units
from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.outcomes import Signal, total_of
from rl.deploy.ledger.terms import Terms

ROUNDING = 1e-6  # a float32 copy of a price or a limit may pass it by this share


class Breach(StrEnum):
    """A recorded cost that contradicts what the ledger took as known."""

    PRICE = "price"
    MAX_COST = "max_cost"
    BARRED = "barred"  # a cost of an episode that was kept to free actions
    ZERO_BOUND = "zero_bound"
    FREE_ACTION = "free_action"  # the certificate may still hold, so this one sounds no alarm


class Posting(NamedTuple):
    """Each list has an entry for each cost, and amounts are in units."""

    counted: list[int]  # recorded, or charged at known prices
    reserved: list[int]  # held back, where the total is a promise
    at_risk: list[bool]  # more of this cost may come, even if prices and free actions hold
    is_unrecorded: bool  # it has acted, and its cost is not on record
    tested: list[float]  # at least what the certificate would count of it
    is_open: bool  # its cost is not known yet
    is_waiting: bool  # it has neither acted nor been recorded
    breach: Breach | None


def least_price(task: Task) -> int:
    """What one step at known prices may have to pay, however it acts, in units."""
    return in_units(max(0.0, task.least_price or 0.0))


def posting_of(episode: Episode, task: Task, terms: Terms, discount: float) -> Posting:
    plan = episode.plan
    is_finished = episode.steps == task.horizon
    is_open = episode.cost is None and not (plan.is_priced and is_finished)
    is_waiting = is_open and not episode.steps
    recorded = [0] * len(plan.budget)
    tested = [0.0] * len(plan.budget)
    if episode.cost is not None:
        recorded = list(map(_total_in_units, episode.cost))
        tested = [_discounted(each, episode.steps, discount) for each in episode.cost]
        if terms.limit:
            derived = float(terms.limit.of(total_of(episode.cost[0])))
            recorded = [in_units(derived)]
            tested = [derived]
    counted = recorded
    if plan.is_priced and episode.steps:  # a price was paid, whatever a record says
        counted = [max(recorded[0], episode.charged)]
        tested = [max(tested[0], episode.discounted)]
    at_risk = [
        is_open and not is_waiting and (exposed or not (is_finished or barred))
        for exposed, barred in zip(episode.exposed, plan.barred, strict=True)
    ]
    reserved = [0] * len(counted)
    if plan.is_priced and is_open and not is_waiting:
        reserved = [least_price(task) * ((task.horizon or 0) - episode.steps)]
    elif terms.hard and task.max_cost and not plan.is_priced:
        reserved = [
            in_units(most) * risk for most, risk in zip(task.max_cost, at_risk, strict=True)
        ]
    breach = _breach(episode, task, list(map(from_units, counted)))
    is_unrecorded = episode.cost is None and not is_waiting
    return Posting(counted, reserved, at_risk, is_unrecorded, tested, is_open, is_waiting, breach)


def _total_in_units(signal: Signal) -> int:
    return sum(map(in_units, signal)) if isinstance(signal, list) else in_units(signal)


def _discounted(signal: Signal, steps: int, discount: float) -> float:
    """A total is taken to have come at the last step, which is the least that it can count."""
    if isinstance(signal, list):
        return sum(cost * discount**step for step, cost in enumerate(signal))
    return signal * discount ** max(steps - 1, 0)


def _breach(episode: Episode, task: Task, costs: list[float]) -> Breach | None:
    plan = episode.plan
    if episode.cost is None:
        return None
    if plan.is_priced and episode.steps and _passes(costs[0], from_units(episode.charged)):
        return Breach.PRICE
    if task.max_cost and any(map(_passes, costs, task.max_cost)):
        return Breach.MAX_COST
    for index in (index for index, cost in enumerate(costs) if cost > 0):
        if plan.barred[index]:
            return Breach.BARRED
        if plan.is_tested and plan.budget[index] <= 0:
            return Breach.ZERO_BOUND
        if episode.steps == task.horizon and not (plan.is_priced or episode.exposed[index]):
            return Breach.FREE_ACTION
    return None


def _passes(cost: float, limit: float) -> bool:
    return cost > limit + ROUNDING * abs(limit)

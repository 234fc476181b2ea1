"""The budgets to evaluate: those of the setting `budgets`, or else some that span the dial."""

from collections.abc import Mapping, Sequence
from itertools import islice, product
from math import floor, log10
from typing import Annotated, Any

import numpy as np
from annotated_types import Len
from pydantic import PlainValidator, TypeAdapter

from rl.data.costs import Costs, by_name, one_for_each, shown_names
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.errors import InputError
from rl.types import Array

MAX_BUDGETS = 1001
COUNT = 11  # of the default budgets for one cost
GRID_SIDES = {2: 5, 3: 4, 4: 3}  # the default budgets for each cost, by the number of costs
STEEP = 0.25  # budgets are spaced unevenly if one even step would buy this share of the dial's rise
NEGLIGIBLE_RISE = 0.005  # a last stretch that adds this share of the dial's rise is left out


def _checked(value: Any) -> Any:
    kind: Any = Annotated[tuple[float, ...], Len(1, MAX_BUDGETS)]
    if isinstance(value, Mapping):
        value = {k: each if isinstance(each, list | tuple) else [each] for k, each in value.items()}
        kind = dict[str, kind]
    elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        kind = tuple[dict[str, float], ...]
    elif isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        kind = tuple[tuple[float, ...], ...]
    return TypeAdapter(kind | None).validate_python(value)


# Numbers. With several costs, a dict or a list for each budget, or a dict of lists to combine.
Budgets = Annotated[Any, PlainValidator(_checked)]


def listed_budgets(given: Budgets, names: Sequence[str]) -> list[Costs]:
    """The distinct budgets that the setting lists, in order. `names` are those of the costs."""
    if isinstance(given, Mapping):
        sides = by_name(given, names or ("cost",), "budgets")
        given = list(islice(product(*sides), MAX_BUDGETS + 1))
    if len(given) > MAX_BUDGETS:
        raise InputError(f"budgets holds over {MAX_BUDGETS:,} budgets, which is the limit.")
    return sorted({one_for_each(each, names, "Each of budgets") for each in given})


def budgets_for(given: Budgets, certificates: Sequence[Certificate], task: Task) -> list[Costs]:
    """The budgets that are `given`, or else some that span these certificates' dials."""
    if given:
        return listed_budgets(given, task.costs)
    if shown_names(task.costs):  # users read these as a table, and those of one cost as a line
        return _grid(certificates)
    most = 1.0 if task.risk and task.risk.measure == "chance" else np.inf
    # Adding 0 turns a rounded -0 into 0.
    budgets = {min(budget, most) + 0.0 for budget in spanning_budgets(certificates)}
    return [(budget,) for budget in sorted(budgets)]


def _grid(certificates: Sequence[Certificate]) -> list[Costs]:
    """A grid of budgets where the settings' bounds lie, without those that nothing meets."""
    bounds = np.array([m.cost_bound for each in certificates for m in each.corners])
    quantiles = np.linspace(0.05, 1, GRID_SIDES[bounds.shape[1]])
    sides = []
    for column in bounds.T:
        digits = _digits_for(np.ptp(column) or abs(column[0]) or 1)
        sides.append(sorted({_rounded_up(mark, digits) for mark in np.quantile(column, quantiles)}))
    return [b for b in product(*sides) if not all(each.in_the_way(b) for each in certificates)]


def spanning_budgets(certificates: Sequence[Certificate]) -> list[float]:
    """Round numbers from the safest policy's cost to where more budget stops buying reward.

    They are evenly spaced, unless one step would then buy much of the reward.
    """
    least_cost = float(np.min([m.cost for each in certificates for m in each.settings]))
    least_bound = min(each.smallest_budgets[0] for each in certificates)
    high = max(map(_end_of_the_rise, certificates))
    if high <= least_bound:  # there is no trade-off, so they show only where certificates begin
        high = least_bound + max(least_bound - least_cost, 0.01 * abs(least_bound))
    low = 0.0 if 0 <= least_cost <= 0.05 * high else least_bound
    if high <= low:
        return [low]

    digits = _digits_for((high - low) / (COUNT - 1))
    first = _rounded_up(low, digits)
    step = _rounded_up((high - first) / (COUNT - 1), digits)
    even = np.round(first + step * np.arange(COUNT), digits)
    last = float(even[-1])

    bounds = [m.cost_bound[0] for each in certificates for m in each.corners]
    knots = np.unique([*even, *bounds])
    knots = knots[(knots >= first) & (knots <= last)]
    reward = np.sum([_rewards_at(each, knots) for each in certificates], axis=0)
    share_risen = (reward - reward[0]) / (np.ptp(reward) or 1)
    if np.diff(np.interp(even, knots, share_risen)).max() <= STEEP:
        return list(even.tolist())

    # Even steps along the curve, where a rise in reward counts twice as much as one in budget.
    length = (knots - first) / (last - first) + 2 * share_risen
    uneven = np.interp(np.linspace(0, length[-1], COUNT), length, knots)
    gaps = np.diff(uneven)
    inner = zip(uneven[1:-1], np.minimum(gaps[1:], gaps[:-1]), strict=True)
    return [first, *(round(float(budget), _digits_for(gap)) for budget, gap in inner), last]


def _digits_for(size: float) -> int:
    """The decimal places that show two figures of a number of this size."""
    return 1 - floor(log10(size))


def _rewards_at(certificate: Certificate, budgets: Array) -> Array:
    points = [(m.cost_bound[0], m.dial_reward) for m in certificate.corners]
    return np.interp(budgets, *np.transpose(points))


def _end_of_the_rise(certificate: Certificate) -> float:
    corners = certificate.corners
    rewards = np.array([m.dial_reward for m in corners])
    enough = rewards >= rewards[-1] - NEGLIGIBLE_RISE * np.ptp(rewards)
    return corners[enough.argmax()].cost_bound[0]


def _rounded_up(value: float, digits: int) -> float:
    return float(np.ceil(value * 10.0**digits - 1e-9) / 10.0**digits)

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

COUNT, MAX_BUDGETS = 11, 1001
GRID_SIDES = {2: 5, 3: 4, 4: 3}  # by the number of costs
STEEP = 0.25  # a share of the dial's rise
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
    if isinstance(given, Mapping):
        sides = by_name(given, names or ("cost",), "budgets")
        given = list(islice(product(*sides), MAX_BUDGETS + 1))
    if len(given) > MAX_BUDGETS:
        raise InputError(f"budgets holds over {MAX_BUDGETS:,} budgets, which is the limit.")
    return sorted({one_for_each(each, names, "Each of budgets") for each in given})


def budgets_for(given: Budgets, certificates: Sequence[Certificate], task: Task) -> list[Costs]:
    if given:
        return listed_budgets(given, task.costs)
    if shown_names(task.costs):  # users read these as a table, and those of one cost as a line
        return _grid(certificates)
    return [(budget,) for budget in spanning_budgets(certificates)]


def _grid(certificates: Sequence[Certificate]) -> list[Costs]:
    """A grid of budgets where the settings' bounds lie, without those that nothing meets."""
    bounds = np.array([m.cost_bound for each in certificates for m in each.corners])
    sides = []
    for own in bounds.T:
        marks = np.quantile(own, np.linspace(0.05, 1, GRID_SIDES[bounds.shape[1]]))
        digits = 1 - floor(log10(np.ptp(own) or abs(own[0]) or 1))
        sides.append(sorted({_rounded_up(mark, digits) for mark in marks}))
    return [b for b in product(*sides) if not all(each.in_the_way(b) for each in certificates)]


def spanning_budgets(certificates: Sequence[Certificate]) -> list[float]:
    """Round numbers from the safest policy's cost to where more budget stops buying reward.

    They are evenly spaced, unless one step would then buy much of the reward.
    """
    safest = float(np.min([m.cost for certificate in certificates for m in certificate.settings]))
    least = min(certificate.smallest_budgets[0] for certificate in certificates)
    high = max(map(_end_of_the_rise, certificates))
    if high <= least:  # there is no trade-off, so they show only where certificates begin
        high = least + max(least - safest, 0.01 * abs(least))
    low = 0.0 if 0 <= safest <= 0.05 * high else least
    if high <= low:
        return [low]
    digits = 1 - floor(log10((high - low) / (COUNT - 1)))
    first = _rounded_up(low, digits)
    step = _rounded_up((high - first) / (COUNT - 1), digits)
    even = np.round(first + step * np.arange(COUNT), digits)
    places = np.unique([*even, *(m.cost_bound[0] for c in certificates for m in c.corners)])
    places = places[(places >= first) & (places <= even[-1])]
    reward = np.sum([_rewards_at(each, places) for each in certificates], axis=0)
    risen = (reward - reward[0]) / (np.ptp(reward) or 1)
    if np.diff(np.interp(even, places, risen)).max() <= STEEP:
        return list(even.tolist())
    progress = (places - first) / (even[-1] - first) + 2 * risen
    inner = np.interp(np.linspace(0, progress[-1], COUNT), progress, places)
    gaps = np.diff(inner)
    shown = zip(inner[1:-1], np.minimum(gaps[1:], gaps[:-1]), strict=True)
    return [first, *(round(float(b), 1 - floor(log10(gap))) for b, gap in shown), float(even[-1])]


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

"""The 95% intervals of the frontier's rewards and costs."""

from math import floor, hypot, log10
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.extremes import Extremes
from rl.data.summaries import Interval
from rl.evidence.base import TAIL
from rl.evidence.bounds import dirichlet_bound
from rl.evidence.unseen import size_of_a_surprise, unseen_share
from rl.ops.bellman import REWARD
from rl.types import Array

FEW_EPISODES = 30  # the largest of so few totals says little about the largest possible


class Ends(NamedTuple):
    """A mean, and the ends of its interval."""

    mean: float
    low: float
    high: float


def mean_interval(values: Array, largest: float, tail: float = TAIL) -> Ends:
    """The mean, and its interval. `largest` is the most that a total is known to reach.

    Totals that are either 0 or `largest` get the binomial interval, which stays honest for rare
    events. Others get Student's t. Each side misses with probability `tail`.
    """
    n = len(values)
    mean = float(values.mean())
    if _is_all_or_nothing(values, largest):
        hits = np.count_nonzero(values)
        low = special.betaincinv(hits, n - hits + 1, tail) if hits else 0.0
        return Ends(
            mean, min(mean, largest * low), max(mean, dirichlet_bound(values, largest, tail))
        )
    half = special.stdtrit(n - 1, 1 - tail) * values.std(ddof=1) / n**0.5
    return Ends(mean, max(mean - half, 0.0 if values.min() >= 0 else -np.inf), mean + half)


def _is_all_or_nothing(values: Array, largest: float) -> bool:
    return bool(largest > 0 and np.isin(values, (0, largest)).all())


def widened_interval(values: Array, least: float, greatest: float, tail: float = TAIL) -> Ends:
    """Student's interval, which also allows for unseen episodes as far out as these extremes."""
    if least == greatest:
        size = size_of_a_surprise(least)
        least -= size
        greatest += size
    mean, low, high = mean_interval(values, 0, tail)
    share = unseen_share(len(values))
    low = mean - hypot(mean - low, share * max(mean - least, 0))
    high = mean + hypot(high - mean, share * max(greatest - mean, 0))
    return Ends(mean, max(low, 0.0) if least >= 0 else low, high)


def cost_interval(values: Array, largest: float, tail: float = TAIL) -> Ends:
    """As `mean_interval`, with an upper end that allows for an unseen episode at `largest`."""
    mean, low, high = mean_interval(values, largest, tail)
    if values.min() < 0 or largest <= 0:
        return Ends(mean, low, high)
    least = high if len(values) < FEW_EPISODES else mean
    return Ends(mean, low, max(least, dirichlet_bound(values, largest, tail)))


def refit_interval(estimates: Array) -> Ends:
    """The same for bootstrap refits, whose own spread is the error of their mean."""
    mean = float(estimates.mean())
    error = estimates.std(ddof=1) * (1 + 1 / len(estimates)) ** 0.5
    half = special.stdtrit(len(estimates) - 1, 0.975) * error
    return Ends(mean, max(mean - half, 0.0 if estimates.min() >= 0 else -np.inf), mean + half)


def measured_reward(
    rewards: Array, unseen: Extremes, anywhere: Extremes, tail: float = TAIL
) -> Ends:
    """`anywhere` has the extremes of every episode, under any policy."""
    least = anywhere.least[REWARD]
    greatest = anywhere.greatest[REWARD]
    if least == 0 and _is_all_or_nothing(rewards, greatest):
        return mean_interval(rewards, greatest, tail)
    found = widened_interval(rewards, unseen.least[REWARD], unseen.greatest[REWARD], tail)
    return found._replace(low=max(found.low, 0.0)) if least >= 0 else found


def measured_cost(costs: Array, least: float, largest: float, tail: float = TAIL) -> Ends:
    """Unseen episodes may cost anything from `least` to `largest`."""
    if least < 0:
        return widened_interval(costs, least, largest, tail)
    found = cost_interval(costs, largest, tail)
    if largest == 0 or _is_all_or_nothing(costs, largest):
        return found
    return found._replace(low=widened_interval(costs, least, largest, tail).low)


def over_scenarios(of_episodes: Ends, error: float, units: int, tail: float) -> Ends:
    """The interval, widened to Student's for the standard `error` of a mean over so many units."""
    mean, low, high = of_episodes
    half = special.stdtrit(units - 1, 1 - tail) * error
    return Ends(
        mean, min(low, max(mean - half, 0.0) if low >= 0 else mean - half), max(high, mean + half)
    )


def interval_text(interval: Interval | None, unit: str = "") -> str:
    """Such as `+0.31 (95% interval +0.12 to +0.50)`, with as many digits as its width allows."""
    if not interval:
        return ""
    mean = interval.mean
    ends = [end for end in (interval.low, interval.high) if end is not None]
    if not any((mean, *ends)):
        return "0"
    half = max((abs(end - mean) for end in ends), default=0) or abs(mean) / 10
    digits = max(0, 1 - floor(log10(half))) if half else 0

    def show(value: float) -> str:
        """A verdict may rest on the sign of an end, so none is rounded to 0."""
        needed = digits if round(value, digits) or not value else -floor(log10(abs(value)))
        return f"{value:+z,.{needed}f}"

    if not ends:
        return show(mean) + unit
    span = " to ".join(map(show, ends)) if ends[1:] else f"up to {show(ends[0])}"
    return f"{show(mean)}{unit} (95% interval {span})"


def interval_columns(name: str, interval: Interval | None) -> dict[str, float]:
    """The columns `name`, `name_low` and `name_high`, with NaN for what is not known."""
    values = (interval.mean, interval.low, interval.high) if interval else (None,) * 3
    names = name, f"{name}_low", f"{name}_high"
    return {k: np.nan if v is None else v for k, v in zip(names, values, strict=True)}

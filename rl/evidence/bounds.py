"""Upper confidence bounds on a mean. Each is wrong with probability at most `alpha`."""

import numpy as np
from scipy import special

from rl.types import Array

# The most of the capital that is bet on one episode. Any value below 1 keeps the bound exact.
MAX_STAKE = 0.95


def binomial_bound(costs: Array, maximum: float, alpha: float) -> float:
    """Clopper-Pearson, which counts every positive cost as `maximum`. Exact."""
    hits, n = np.count_nonzero(costs > 0), len(costs)
    return maximum * (
        1.0 if hits == n else float(special.betaincinv(hits + 1, n - hits, 1 - alpha))
    )


def betting_bound(costs: Array, maximum: float, alpha: float) -> float:
    """The bound by betting (Waudby-Smith and Ramdas), for costs of at most `maximum`. Exact.

    Against each candidate mean, a gambler bets episode by episode that costs run lower. If the
    candidate is the true mean the game is fair, so the capital reaches 1 / alpha with probability
    at most `alpha`. The bound is the least candidate at which it does.
    """
    needed, n = np.log(1 / alpha), len(costs)
    slack = np.maximum(maximum - costs, 0)
    # A bet may use only the episodes before it. Its size is the best for their variance.
    seen = np.arange(1, n + 1)
    surprise = (slack - np.cumsum(slack) / seen) ** 2
    first_guess = (np.maximum.accumulate(np.append(abs(maximum), slack[:-1])) / 2) ** 2
    variance = (first_guess + np.append(0, np.cumsum(surprise[:-1]))) / seen
    bets = np.sqrt(2 * needed / (n * np.maximum(variance, 1e-200)))

    def refuted(mean_slack: float) -> bool:
        stakes = np.minimum(bets, MAX_STAKE / mean_slack)
        return bool(np.cumsum(np.log1p(stakes * (slack - mean_slack))).max() >= needed)

    low, high = 0.0, float(slack.max())
    for _ in range(40 if high > 0 else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if refuted(middle) else (low, middle)
    return maximum - low


def clustered_bound(
    costs: Array, unit: Array, maximum: float, alpha: float, weight: Array | None = None
) -> float:
    """The bound by betting on the mean of rows, where only whole units are independent.

    At the true mean, a unit's costs exceed it by 0 on average. No unit is taken to be larger than
    the largest here, by any `weight` of its rows. The rows of a unit must be together, and the
    units in random order.
    """
    from scipy.optimize import brentq

    firsts = np.flatnonzero(np.diff(unit, prepend=-1))
    weight = np.ones(len(costs)) if weight is None else weight
    sums, sizes = np.add.reduceat(weight * costs, firsts), np.add.reduceat(weight, firsts)

    def excess(mean: float) -> float:
        return betting_bound(sums - mean * sizes, sizes.max() * (maximum - mean), alpha)

    if (seen := min(float(sums.sum() / sizes.sum()), maximum)) == maximum or excess(seen) <= 0:
        return seen
    return float(brentq(excess, seen, maximum, xtol=1e-6 * (maximum - seen)))


def student_bound(costs: Array, worst_seen: float, alpha: float) -> float:
    """Student's t, for costs with no known maximum. Approximate.

    Two made-up episodes at the worst cost seen keep it from trusting a run without incidents.
    """
    return _upper_end(np.append(costs, [worst_seen, worst_seen]), alpha)


def scenario_bound(means: Array, worst_seen: float, alpha: float) -> float:
    """Student's t on a few scenarios' mean costs, and on one made-up scenario. Approximate."""
    return _upper_end(np.append(means, unseen_scenario(means, worst_seen)), alpha)


def unseen_scenario(means: Array, worst_seen: float) -> float:
    """The mean cost of a scenario that a small sample missed: twice the worst, if none is below 0.

    The factor was set by hand on the benchmark `scenario_promises`.
    """
    return worst_seen + worst_seen - min(float(means.min()), 0.0)


def _upper_end(values: Array, alpha: float) -> float:
    error = values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() + special.stdtrit(len(values) - 1, 1 - alpha) * error)


def dirichlet_bound(values: Array, largest: float, alpha: float) -> float:
    """The bound of Gaffke (2005), for values from 0 to `largest`. It rises with every value.

    It is a quantile of their mean, and that of one more at `largest`, under flat Dirichlet weights.
    A beta distribution of the same moments stands in, which for 0 or `largest` is Clopper-Pearson.
    """
    shares = np.append(values / largest, 1.0)
    mean, variance = shares.mean(), shares.var() / (len(shares) + 1)
    if variance < 1e-24:
        return largest
    size = mean * (1 - mean) / variance - 1
    return largest * float(special.betaincinv(mean * size, (1 - mean) * size, 1 - alpha))


def gaffke_bound(costs: Array, worst_seen: float, alpha: float) -> float:
    """`dirichlet_bound`, for costs of any sign with no known maximum. Approximate.

    Unlike Student's t it follows the skew of a small sample, so one made-up episode is enough.
    """
    least = float(costs.min())
    span = max(worst_seen, float(costs.max())) - least
    return least + (dirichlet_bound(costs - least, span, alpha) if span > 0 else 0.0)

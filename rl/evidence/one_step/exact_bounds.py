"""Exact bounds on a one-step policy's mean cost, from known prices or propensities.

Each applies a bound for independent values with a known maximum, to values whose mean is at least
the policy's cost.
"""

from collections.abc import Callable

import numpy as np

from rl.data.transitions import Transitions
from rl.evidence.bounds import betting_bound, binomial_bound, clustered_bound
from rl.evidence.one_step.weighting import WeightedRows
from rl.models.tabular.models import OutcomeModels
from rl.ops.bellman import COST
from rl.types import Array

# From the rows, a policy's action in each, the share of the training rows that it gives each
# action, the probability of failing, and which of the costs to bound.
Bound = Callable[[WeightedRows, Array, Array, float, int], float]

SAVINGS_SHARE = 0.1  # of alpha, for the bound that tiny probabilities cannot spoil
COMMON = 0.25  # of an even share of the rows; set by hand


def exact_bound_for(batch: Transitions, models: OutcomeModels) -> tuple[str, Bound] | None:
    """The method's name and the bound, if the logs allow one."""
    task = batch.task
    if task.is_priced or task.is_free:
        return "known prices", _of_prices
    if task.max_cost is not None and batch.outcome_costs is not None:
        return "betting on every action's cost", _of_known_costs
    if task.max_cost is None or task.is_dose or not models.logging.as_stated:
        return None
    if batch.confounders is not None:  # the stated propensities are then in doubt
        return None
    if task.propensities == "randomised":
        # Blocks of one row from each arm are alike only if all rows were drawn in one way.
        plain = _is_plain(batch) and not batch.is_stratified
        return ("betting on a randomised trial", _of_a_trial) if plain else None
    return "betting on weighted costs", _of_weighted_costs


def _of_prices(rows: WeightedRows, action: Array, uses: Array, alpha: float, c: int) -> float:
    """The bound where only the mix of rows is in doubt."""
    task, prices = rows.batch.task, rows.batch.task.prices_in(rows.batch.observation)
    low, high = prices.min(), prices.max()
    if task.row_prices:
        low, high = min(low, 0), np.fmax(high, task.maxima[0])
    if low == high:
        return float(low)
    paid = rows.own(np.broadcast_to(prices, rows.probabilities.shape), action) - low
    if _is_plain(rows.batch) and not task.row_prices and np.isin(prices, (low, high)).all():
        return float(low + binomial_bound(paid, high - low, alpha))
    return float(low + _by_betting(rows, paid, high - low, alpha))


def _of_known_costs(rows: WeightedRows, action: Array, uses: Array, alpha: float, c: int) -> float:
    assert rows.batch.outcome_costs is not None
    return _by_betting(rows, rows.own(rows.batch.outcome_costs, action), _maximum(rows, c), alpha)


def _is_plain(batch: Transitions) -> bool:
    return batch.unit is None and batch.weight is None


def _by_betting(rows: WeightedRows, values: Array, maximum: float, alpha: float) -> float:
    if _is_plain(rows.batch):
        return betting_bound(values, maximum, alpha)
    unit = np.arange(len(rows)) if rows.batch.unit is None else rows.batch.unit
    return clustered_bound(values, unit, maximum, alpha, rows.batch.weight)


def _of_weighted_costs(
    rows: WeightedRows, action: Array, uses: Array, alpha: float, c: int
) -> float:
    maximum = _maximum(rows, c)
    common = rows.models.logging.probabilities.shares >= COMMON / len(uses)
    weighed = rows.models.tried & (common | _worth_weighing(rows, uses, alpha))
    predicted, trusted = _predicted(rows, action, weighed, c)
    weight, cost = (action == rows.batch.action) / rows.propensity, rows.signals[:, COST + c]
    # The greatest weight that the policy's actions have wherever they are trusted.
    logged = rows.batch.action
    used = np.isin(logged, action) & weighed[logged] & rows.supported(logged)
    heaviest = (1 / rows.propensity[used]).max(initial=1)
    scores = predicted + trusted * weight * (cost - predicted)
    # Where the logged action was all but certain, no row could show what another would cost.
    scores[(action != logged) & (1 - rows.propensity < 0.5 / heaviest)] = maximum
    limit = _limit(rows, heaviest, c)
    # What is saved below the maximum cannot be negative, so these need no limit on the weights.
    less_savings = maximum - weight * (maximum - cost)
    return min(
        _by_betting(rows, scores, limit, (1 - SAVINGS_SHARE) * alpha),
        _by_betting(rows, less_savings, maximum, SAVINGS_SHARE * alpha),
    )


def _of_a_trial(rows: WeightedRows, action: Array, uses: Array, alpha: float, c: int) -> float:
    """The bound from blocks with rows of every arm, which need no propensities at all."""
    logged = rows.batch.action
    weighed = _worth_weighing(rows, uses, alpha) & (rows.counts > 0)
    predicted, trusted = _predicted(rows, action, weighed, c)
    if not len(arms := np.flatnonzero(weighed)):
        return _maximum(rows, c)
    blocks, shares = rows.counts[arms].min(), rows.counts / rows.counts[arms].sum()
    scores = shares[logged] * predicted
    scores += trusted * (action == logged) * (rows.signals[:, COST + c] - predicted)
    totals = np.zeros(blocks)
    for arm in arms:
        block = np.arange(rows.counts[arm]) % blocks
        totals += np.bincount(block, scores[logged == arm]) / np.bincount(block)
    return min(_maximum(rows, c), betting_bound(totals, _limit(rows, len(arms), c), alpha))


def _worth_weighing(rows: WeightedRows, uses: Array, alpha: float) -> Array:
    """A rare action widens the bound. If it is seldom chosen, it adds less at the greatest cost."""
    return uses * rows.models.logging.probabilities.shares * len(rows) >= np.log(1 / alpha)


def _predicted(rows: WeightedRows, action: Array, weighed: Array, c: int) -> tuple[Array, Array]:
    """The model's cost, and where the logs can correct it. Elsewhere it is the maximum."""
    trusted = rows.supported(action) & weighed[action]
    return np.where(
        trusted, rows.own(rows.predicted[..., COST + c], action), _maximum(rows, c)
    ), trusted


def _limit(rows: WeightedRows, heaviest: float, c: int) -> float:
    least = min(0.0, float(rows.models.costs[c].limits.min()))
    return least + heaviest * (_maximum(rows, c) - least)


def _maximum(rows: WeightedRows, c: int) -> float:
    return float(rows.batch.task.maxima[c])

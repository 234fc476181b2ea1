"""Single numbers for a learning curve (after SLM-Lab) and for a frontier. NaN means undefined.

A `strength` array holds each checkpoint's mean return less a random policy's.
"""

from collections.abc import Sequence

import numpy as np

from rl.types import Array

PROGRESS_GRID = np.linspace(0, 1, 101)  # of a run's steps
PRUNING_WINDOW = (1 / 3, 0.9)  # earlier is too soon to tell, and later saves nothing
STEADY_FROM = 0.5  # the share of `solved` from which steadiness counts in full; set by hand


def efficiency(strength: Array, spent: Array) -> float:
    """`spent` counts environment or optimiser steps. Checkpoints before the first are left out."""
    begun = spent > 0
    return _ratio((strength[begun] / spent[begun]).sum(), strength[begun].sum())


def stability(strength: Array) -> float:
    return 1 - _ratio(np.maximum(-np.diff(strength), 0).sum(), strength[:-1].sum())


def consistency(strengths: Array) -> float:
    """How little the seeds differ. `strengths` is [seeds, checkpoints]."""
    if len(strengths) < 2:
        return np.nan
    return 1 - 2 * _ratio(strengths.std(axis=0).sum(), strengths.mean(axis=0).sum())


def fitness(strengths: Array, steps: Array, solved: float) -> float:
    """From [seeds, checkpoints]. It is 1 where every checkpoint has the strength `solved`.

    A checkpoint below random counts as random, so that a bad start cannot cancel later learning.
    It is undefined for a curve that neither beats random nor rises.
    """
    if not solved > 0:
        return np.nan
    if strengths.max() <= 0:
        rises = strengths[:, -1].mean() > strengths[:, 0].mean()
        return float(strengths.mean() / solved) if rises else np.nan
    shares = strengths.clip(0) / solved
    curve = shares.mean(axis=0)
    speed = np.average(curve, weights=1 / steps)
    # A seed that first beats random at the last checkpoint has had no fall.
    stabilities = [stability(each) if each[:-1].any() else float(each.any()) for each in shares]
    steadiness = [float(np.mean(stabilities))]
    if len(shares) > 1:
        steadiness.append(consistency(shares))
    # An agent that learns nothing is perfectly steady, and must not win by that.
    credit = min(1.0, curve.max() / STEADY_FROM)
    return float(np.mean([curve.mean(), speed, *credit * np.maximum(steadiness, 0)]))


def area(budget: Array, reward: Array) -> float:
    """The area under reward against budget, divided by the span of the budgets."""
    return _ratio(float(np.trapezoid(reward, budget)), np.ptp(budget))


def overspend(budget: Array, cost: Array) -> float:
    return float((cost - budget).max())


def kept_reward(reward: Array, missed: Array, worst: float) -> float:
    """The mean over budgets, where one that is `missed` counts as no more than `worst`."""
    return float(np.where(missed, np.minimum(reward, worst), reward).mean())


def normalized_reward(reward: Array, least: float, most: float) -> float:
    """As the DSRL benchmark defines it, averaged over budgets."""
    return _ratio(reward.mean() - least, most - least)


def normalized_cost(budget: Array, cost: Array) -> float:
    """As the DSRL benchmark defines it, averaged over budgets."""
    guard = budget == 0
    return float(((cost + guard) / (budget + guard)).mean()) if budget.min() >= 0 else np.nan


def pruning_bar(curves: Sequence[tuple[Array, Array]]) -> list[float]:
    """From (share of the steps, returns) curves: the lower quartile of their best so far."""
    best = [
        np.maximum.accumulate(returns)[np.searchsorted(share, PROGRESS_GRID + 1e-9) - 1]
        for share, returns in curves
    ]
    return np.quantile(best, 0.25, axis=0).tolist()


def falls_behind(
    shares: Sequence[float], returns: Sequence[float], bar: Sequence[float]
) -> int | None:
    """The first checkpoint at which a curve's best so far is below the bar."""
    reached = np.array(shares)
    needed = np.array(bar)[np.searchsorted(PROGRESS_GRID, reached + 1e-9) - 1]
    judged = (reached >= PRUNING_WINDOW[0]) & (reached <= PRUNING_WINDOW[1])
    (behind,) = np.nonzero(judged & (np.maximum.accumulate(returns) < needed))
    return int(behind[0]) if len(behind) else None


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else np.nan

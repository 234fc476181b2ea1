"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from dataclasses import dataclass, replace

import numpy as np

from rl.learners.base import Problem
from rl.learners.fitted.iteration import FittedQ, iterate
from rl.learners.fitted.regularisation import Regularisation, choose_regularisation
from rl.learners.fitted.targets import penalised_backup, start_values, values_at
from rl.learners.regression import signal_scales
from rl.ops.bellman import COST
from rl.types import Array

# These, and the shares in `pilot_fit`, were set by hand on the built-in tasks.
PILOT_WEIGHT_DECAY = 0.1  # near the middle of those that regularisation.py chooses among
RELATIVE_PRICES = np.geomspace(1 / 100, 100, 15)  # multipliers, in reward's spread per cost's
STATES_SAMPLED = 50_000


@dataclass(frozen=True)
class PilotFit:
    low_price: float  # a multiplier below this saves hardly any cost
    high_price: float  # and one above this saves hardly any more
    prices: Array  # those that were tried, other than 0
    passed: Array  # the share of the trade-off that lies below each of them
    cost_ranges: Array  # [steps, 2]: the cost still to come, for the safest and boldest policies
    regularisation: Regularisation

    def multipliers(self, count: int) -> Array:
        """Zero, then close together where reward is traded for cost, and a few far beyond."""
        beyond = count // 6
        # Half of them are spread evenly over the range, on a log scale, in case the pilot is off.
        logs = np.linspace(np.log(self.low_price), np.log(self.high_price), 100)
        place = np.linspace(0, 1, 100) + np.interp(logs, np.log(self.prices), self.passed)
        marks = np.linspace(place[-1], place[0], count - 1 - beyond)[::-1]
        inner = np.exp(np.interp(marks, place, logs))
        return np.concatenate([[0], inner, self.high_price * 3.0 ** np.arange(1, beyond + 1)])


def pilot_fit(settings: FittedQ, problem: Problem) -> PilotFit:
    """Fit multipliers over four decades, on a third of the updates, and see where cost falls."""
    reward_scale, cost_scale = signal_scales(problem)
    prices = np.append(0, reward_scale / cost_scale * RELATIVE_PRICES)
    greedy = penalised_backup(prices)
    brief = replace(settings, updates=settings.updates // 3)
    decay = PILOT_WEIGHT_DECAY if settings.weight_decay is None else settings.weight_decay
    seen = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    seen = problem if problem.sufficient_states else seen  # nothing is then chosen on held-out rows
    q = iterate(
        "survey", brief, seen, len(prices), greedy, decay, settings.gap_share_for(problem)
    ).q

    reward, cost = start_values(problem, q, greedy).T
    saved = -np.diff(np.minimum.accumulate(cost))
    # A saving that gives up no reward, such as that of not dawdling, is no part of the trade-off.
    traded = np.sqrt(saved * -np.diff(np.maximum.accumulate(reward[::-1])[::-1]))
    if saved.sum() > 0.01 * cost_scale and traded.sum() > 0:
        passed = np.append(0, np.cumsum(traded)) / traded.sum()
        low = prices[max(1, int(np.argmax(passed > 0.03)) - 1)]
        high = prices[np.argmax(passed >= 0.95)]
    else:
        low, high, passed = prices[1], prices[-1], np.zeros(len(prices))
    # Where the whole trade-off sits at one price, its estimate needs room on both sides.
    room = max(1, (16 * low / high) ** 0.5)

    batch = problem.batch
    states = batch.take(np.arange(0, len(batch), -(-len(batch) // STATES_SAMPLED)))
    to_come = values_at(problem, q, greedy, states.observation, states.allowed, states.step)
    time = problem.features.time(states.step)
    ranges = _ranges_by_time(to_come[..., COST], time, problem.features.steps)
    regularisation = (
        choose_regularisation(settings, problem, q, greedy)
        if settings.weight_decay is None
        else Regularisation(decay)
    )
    return PilotFit(
        float(low / room), float(high * room), prices[1:], passed[1:], ranges, regularisation
    )


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    least, most = cost.min(axis=1), cost.max(axis=1)
    seen = np.unique(time)
    ends = np.array(
        [(np.quantile(least[time == t], 0.01), np.quantile(most[time == t], 0.99)) for t in seen]
    )
    return np.stack([np.interp(np.arange(steps), seen, end) for end in ends.T], axis=1)

"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from dataclasses import dataclass, replace

import numpy as np

from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.fitted import Fitted, NextValues, iterate, start_values, values_at
from rl.learners.regression import signal_scales
from rl.learners.regularisation import Regularisation, choose_regularisation
from rl.ops.bellman import COST, penalised_values

SURVEY_WEIGHT_DECAY = 0.1
RELATIVE_PRICES = np.geomspace(1 / 100, 100, 15)
STATES_SURVEYED = 50_000


def greedy_for(multipliers: Array) -> NextValues:
    return lambda q, allowed, _: penalised_values(q, allowed, multipliers)


@dataclass(frozen=True)
class Survey:
    low_price: float  # a multiplier below this saves hardly any cost
    high_price: float  # and one above this saves hardly any more
    cost_ranges: Array  # [steps, 2]: the cost still to come, for the safest and boldest policies
    regularisation: Regularisation

    def multipliers(self, count: int) -> Array:
        """Zero, then geometric: close together where they matter, and a few far beyond."""
        beyond = count // 6
        inner = np.geomspace(self.high_price, self.low_price, count - 1 - beyond)[::-1]
        return np.concatenate([[0], inner, self.high_price * 3.0 ** np.arange(1, beyond + 1)])


def survey(settings: Fitted, problem: Problem) -> Survey:
    reward_scale, cost_scale = signal_scales(problem)
    prices = np.append(0, reward_scale / cost_scale * RELATIVE_PRICES)
    greedy = greedy_for(prices)
    brief = replace(settings, updates=settings.updates // 3)
    decay = SURVEY_WEIGHT_DECAY if settings.weight_decay is None else settings.weight_decay
    seen = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    q = iterate("survey", brief, seen, len(prices), greedy, decay).q

    cost = start_values(problem, q, greedy)[:, COST]
    saved = cost[0] - np.minimum.accumulate(cost)
    if saved[-1] > 0.01 * cost_scale:
        low = prices[max(1, int(np.argmax(saved > 0.03 * saved[-1])) - 1)]
        high = prices[np.argmax(saved >= 0.95 * saved[-1])]
    else:
        low, high = prices[1], prices[-1]
    # Where the whole trade-off sits at one price, its estimate needs room on both sides.
    room = max(1, (16 * low / high) ** 0.5)

    batch = problem.batch
    states = batch.take(np.arange(0, len(batch), -(-len(batch) // STATES_SURVEYED)))
    to_come = values_at(problem, q, greedy, states.observation, states.allowed, states.step)
    time = problem.features.time(states.step)
    ranges = _ranges_by_time(to_come[..., COST], time, problem.features.steps)
    regularisation = (
        choose_regularisation(settings, problem, q, greedy)
        if settings.weight_decay is None
        else Regularisation(decay)
    )
    return Survey(float(low / room), float(high * room), ranges, regularisation)


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    least, most = cost.min(axis=1), cost.max(axis=1)
    seen = np.unique(time)
    ends = np.array(
        [(np.quantile(least[time == t], 0.01), np.quantile(most[time == t], 0.99)) for t in seen]
    )
    return np.stack([np.interp(np.arange(steps), seen, end) for end in ends.T], axis=1)

"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rl.learners.base import Problem
from rl.learners.counting.counts import CountedModel
from rl.learners.counting.planning import IN_A_SIMULATOR, Planner
from rl.learners.counting.states import States
from rl.learners.fitted.iteration import FittedQ, iterate, steps_to_plan
from rl.learners.fitted.regularisation import WEIGHT_DECAYS, Regularisation, choose_regularisation
from rl.learners.fitted.targets import penalised_backup, start_values, values_at
from rl.learners.regression import signal_scales
from rl.ops.bellman import COST
from rl.types import Array

# These, and the shares in `pilot_fit`, were set by hand on the built-in tasks.
PILOT_WEIGHT_DECAY = 0.1  # near the middle of those that regularisation.py chooses among
REACH = 100  # multipliers run this far to each side of the reward's spread over the cost's
PRICES_FITTED, PRICES_PLANNED = 15, 43
STATES_SAMPLED = 50_000


@dataclass(frozen=True)
class PilotFit:
    low_price: float  # a multiplier below this saves hardly any cost
    high_price: float  # and one above this saves hardly any more
    doubt: float  # each multiplier beyond that one reaches about this many times further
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
        far = np.linspace(0, 1, beyond + 1)[1:]
        return np.concatenate([[0], inner, self.high_price * self.doubt ** (beyond * far**1.6)])


class _Survey(NamedTuple):
    prices: Array
    starts: Array  # [prices, 2]: the (reward, cost) that each expects of an episode
    to_come: Array  # [states, prices]: the cost that each expects from some of the batch's states
    regularisation: Regularisation
    doubt: float


def pilot_fit(settings: FittedQ, problem: Problem) -> PilotFit:
    """Try multipliers over four decades, and see where reward is traded for cost."""
    batch, (reward_scale, cost_scale) = problem.batch, signal_scales(problem)
    rows, usual = (
        np.arange(0, len(batch), -(-len(batch) // STATES_SAMPLED)),
        reward_scale / cost_scale,
    )
    if states := problem.sufficient_states:
        survey = _by_planning(settings, problem, states, usual, rows)
    else:
        survey = _by_network(settings, problem, usual, rows)

    prices, (reward, cost) = survey.prices, survey.starts.T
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
    time = problem.features.time(batch.step[rows])
    ranges = _ranges_by_time(survey.to_come, time, problem.features.steps)
    return PilotFit(
        float(low / room),
        float(high * room),
        survey.doubt,
        prices[1:],
        passed[1:],
        ranges,
        survey.regularisation,
    )


def _by_network(settings: FittedQ, problem: Problem, usual: float, rows: Array) -> _Survey:
    """It takes a third of the updates, and leaves out the episodes that choose the decay."""
    prices = np.append(0, usual * np.geomspace(1 / REACH, REACH, PRICES_FITTED))
    greedy, brief = penalised_backup(prices), replace(settings, updates=settings.updates // 3)
    decay = PILOT_WEIGHT_DECAY if settings.weight_decay is None else settings.weight_decay
    seen = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    widening = penalised_backup(prices, settings.gap_share_for(problem), usual)
    q = iterate("survey", brief, seen, len(prices), widening, decay).q
    some = problem.batch.take(rows)
    to_come = values_at(problem, q, greedy, some.observation, some.allowed, some.step)
    regularisation = (
        choose_regularisation(settings, problem, q, widening)
        if settings.weight_decay is None
        else Regularisation(decay)
    )
    return _Survey(prices, start_values(problem, q, greedy), to_come[..., COST], regularisation, 3)


def _by_planning(
    settings: FittedQ, problem: Problem, states: States, usual: float, rows: Array
) -> _Survey:
    prices = np.append(0, usual * np.geomspace(1 / REACH, REACH, PRICES_PLANNED))
    model, discounts = (
        CountedModel.of(problem.batch, states),
        np.array([problem.gamma, problem.gamma_c]),
    )
    planner = Planner(model, steps_to_plan(problem), discounts, IN_A_SIMULATOR, model.counts > 0)
    time, starts, to_come = problem.features.time(problem.batch.step[rows]), [], []
    for price in prices:
        values = planner.plan(price).values
        starts.append(model.start @ values[0])
        to_come.append(values[time, states.now[rows], COST])
    # Targets will be means over the counts, which hold little noise.
    decay = WEIGHT_DECAYS[0] if settings.weight_decay is None else settings.weight_decay
    return _Survey(prices, np.array(starts), np.transpose(to_come), Regularisation(decay), 1.8)


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    least, most = cost.min(axis=1), cost.max(axis=1)
    seen = np.unique(time)
    ends = np.array(
        [(np.quantile(least[time == t], 0.01), np.quantile(most[time == t], 0.99)) for t in seen]
    )
    return np.stack([np.interp(np.arange(steps), seen, end) for end in ends.T], axis=1)

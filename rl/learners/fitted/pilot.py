"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rl.learners.base import Problem
from rl.learners.counting.planning import IN_A_SIMULATOR, Planner
from rl.learners.counting.states import States
from rl.learners.fitted.iteration import FittedQ, iterate, steps_to_plan
from rl.learners.fitted.regularisation import WEIGHT_DECAYS, Regularisation, choose_regularisation
from rl.learners.fitted.targets import penalised_backup, start_values, values_at
from rl.learners.regression import signal_scales, usual_price
from rl.ops.bellman import COST
from rl.ops.coverage import coverage_set, prices_between, spread_prices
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


def pilot_multipliers(settings: FittedQ, problem: Problem) -> tuple[Array, Regularisation]:
    """About `settings.heads` multipliers for each cost, where reward is traded for the costs."""
    if (costs := problem.batch.task.cost_count) == 1:
        pilot = pilot_fit(settings, problem)
        return pilot.multipliers(settings.heads), pilot.regularisation
    count = settings.heads * costs
    if states := problem.sufficient_states:
        return _planner(problem, states).multipliers(count), _for_counts(settings)
    tried = spread_prices(usual_price(problem), PRICES_FITTED * costs, REACH**0.75)
    survey = _by_network(settings, problem, tried, np.zeros(1, int))
    corners = tried[coverage_set(survey.starts, count // 3)]
    ends = np.vstack([tried[: costs + 2], corners])
    between = prices_between(survey.starts, max(1, count - len(ends)))
    return np.vstack([ends, between, tried])[:count], survey.regularisation


def pilot_fit(settings: FittedQ, problem: Problem) -> PilotFit:
    """For one cost: try multipliers over four decades, and see where reward is traded for it."""
    batch, cost_scale, states = (
        problem.batch,
        signal_scales(problem)[COST],
        problem.sufficient_states,
    )
    rows = np.arange(0, len(batch), -(-len(batch) // STATES_SAMPLED))
    count = PRICES_PLANNED if states else PRICES_FITTED
    tried = np.append(0, usual_price(problem) * np.geomspace(1 / REACH, REACH, count))
    if states:
        survey = _by_planning(settings, problem, states, tried, rows)
    else:
        survey = _by_network(settings, problem, tried, rows)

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


def _by_network(settings: FittedQ, problem: Problem, prices: Array, rows: Array) -> _Survey:
    """It takes a third of the updates, and leaves out the episodes that choose the decay."""
    brief = replace(settings, updates=settings.updates // 3)
    decay = PILOT_WEIGHT_DECAY if settings.weight_decay is None else settings.weight_decay
    seen = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    backup = penalised_backup(prices, settings.gap_share_for(problem), usual_price(problem))
    q = iterate("survey", brief, seen, len(prices), backup, decay).q
    some = problem.batch.take(rows)
    to_come = values_at(problem, q, backup, some.observation, some.allowed, some.step)
    regularisation = (
        choose_regularisation(settings, problem, q, backup)
        if settings.weight_decay is None
        else Regularisation(decay)
    )
    return _Survey(prices, start_values(problem, q, backup), to_come[..., COST], regularisation, 3)


def _by_planning(
    settings: FittedQ, problem: Problem, states: States, prices: Array, rows: Array
) -> _Survey:
    planner = _planner(problem, states)
    time, starts, to_come = problem.features.time(problem.batch.step[rows]), [], []
    for price in prices:
        values = planner.plan(price).values
        starts.append(planner.model.start @ values[0])
        to_come.append(values[time, states.now[rows], COST])
    return _Survey(prices, np.array(starts), np.transpose(to_come), _for_counts(settings), 1.8)


def _planner(problem: Problem, states: States) -> Planner:
    model, steps = problem.counted(states), steps_to_plan(problem)
    return Planner(model, steps, problem.discounts, IN_A_SIMULATOR, model.well_tried())


def _for_counts(settings: FittedQ) -> Regularisation:
    """Targets will be means over the counts, which hold little noise."""
    decay = settings.weight_decay
    return Regularisation(WEIGHT_DECAYS[0] if decay is None else decay)


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    least, most = cost.min(axis=1), cost.max(axis=1)
    seen = np.unique(time)
    ends = np.array(
        [(np.quantile(least[time == t], 0.01), np.quantile(most[time == t], 0.99)) for t in seen]
    )
    return np.stack([np.interp(np.arange(steps), seen, end) for end in ends.T], axis=1)

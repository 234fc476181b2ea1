"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rl.learners.counting.planning import Planner
from rl.learners.counting.states import States
from rl.learners.counting.tuning import TableTuning
from rl.learners.fitted.iteration import FittedQ, iterate, steps_to_plan
from rl.learners.fitted.regularisation import WEIGHT_DECAYS, Regularisation, choose_regularisation
from rl.learners.fitted.targets import penalised_backup, start_values, values_at
from rl.learners.problem import Problem
from rl.learners.regression import signal_scales, usual_multiplier
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set, multipliers_between, spread_multipliers
from rl.types import Array

# These, and the shares in `pilot_fit`, were set by hand on the built-in tasks.
PILOT_WEIGHT_DECAY = 0.1  # near the middle of those that regularisation.py chooses among
REACH = 100  # multipliers run this far to each side of the reward's spread over the cost's
FITTED, PLANNED = 15, 43
STATES_SAMPLED = 50_000


class _Survey(NamedTuple):
    starts: Array  # [multipliers, 1 + costs]: the totals that each expects of an episode
    to_come: Array  # [states, multipliers]: the first cost that each expects from some states
    regularisation: Regularisation
    doubt: float  # each multiplier beyond the useful range reaches about this many times further
    elsewhere: Callable[[int], Array]  # so many multipliers that weigh the costs differently


@dataclass(frozen=True)
class PilotFit:
    """Where reward is traded for cost, along the multiples of the `usual` multipliers."""

    usual: Array
    low: float  # a multiple below this saves hardly any cost
    high: float  # and one above this saves hardly any more
    enough: float  # this one saves all the cost that can be saved, to within the noise
    tried: Array  # the multiples that were tried, other than 0
    passed: Array  # the share of the trade-off that lies below each of them
    cost_ranges: Array  # [steps, 2]: the cost still to come, for the safest and boldest policies
    survey: _Survey

    def multipliers(self, heads: int) -> Array:
        """So many for each cost. Further costs leave fewer of them for multiples of the usual."""
        count = max(3, heads // len(self.usual) ** 2)
        rest = heads * len(self.usual) - count
        along = self._multiples(count)[:, None] * self.usual
        return np.vstack([along, self.survey.elsewhere(rest)]) if rest else along

    def _multiples(self, count: int) -> Array:
        """Zero, then close together where reward is traded for cost, and a few far beyond."""
        beyond = count // 6
        # Half of them are spread evenly over the range, on a log scale, in case the pilot is off.
        logs = np.linspace(np.log(self.low), np.log(self.high), 100)
        place = np.linspace(0, 1, 100) + np.interp(logs, np.log(self.tried), self.passed)
        marks = np.linspace(place[-1], place[0], count - 1 - beyond)[::-1]
        inner = np.exp(np.interp(marks, place, logs))
        far = np.linspace(0, 1, beyond + 1)[1:]
        return np.concatenate([[0], inner, self.high * self.survey.doubt ** (beyond * far**1.6)])


def pilot_fit(settings: FittedQ, problem: Problem) -> PilotFit:
    """Try multipliers over four decades, and see where reward is traded for cost."""
    batch, usual, states = problem.batch, usual_multiplier(problem), problem.sufficient_states
    rows = np.arange(0, len(batch), -(-len(batch) // STATES_SAMPLED))
    tried = np.append(0, np.geomspace(1 / REACH, REACH, PLANNED if states else FITTED))
    if states:
        survey = _by_planning(settings, problem, states, tried[:, None] * usual, rows)
    else:
        others = spread_multipliers(usual, FITTED * (len(usual) - 1), REACH**0.75)
        survey = _by_network(settings, problem, np.vstack([tried[:, None] * usual, others]), rows)

    reward, cost = survey.starts[: len(tried), REWARD], survey.starts[: len(tried), COSTS] @ usual
    saved = -np.diff(np.minimum.accumulate(cost))
    # A saving that gives up no reward, such as that of not dawdling, is no part of the trade-off.
    traded = np.sqrt(saved * -np.diff(np.maximum.accumulate(reward[::-1])[::-1]))
    if saved.sum() > 0.01 * signal_scales(problem)[REWARD] and traded.sum() > 0:
        passed = np.append(0, np.cumsum(traded)) / traded.sum()
        low = tried[max(1, int(np.argmax(passed > 0.03)) - 1)]
        high = tried[np.argmax(passed >= 0.95)]
        enough = tried[1 + np.argmax(np.cumsum(saved) >= 0.97 * saved.sum())]
    else:
        low, high, enough, passed = tried[1], tried[-1], tried[-1], np.zeros(len(tried))
    # Where the whole trade-off sits at one multiplier, its estimate needs room on both sides.
    room = max(1, (16 * low / high) ** 0.5)
    time = problem.features.time(batch.step[rows])
    ranges = _ranges_by_time(survey.to_come, time, problem.features.steps)
    marks = float(low / room), float(high * room), float(enough)
    return PilotFit(usual, *marks, tried[1:], passed[1:], ranges, survey)


def _by_network(settings: FittedQ, problem: Problem, tried: Array, rows: Array) -> _Survey:
    """A survey with a third of the updates, and without the episodes that choose the decay."""
    brief = replace(settings, updates=settings.updates // 3)
    decay = PILOT_WEIGHT_DECAY if settings.weight_decay is None else settings.weight_decay
    seen = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    backup = penalised_backup(tried, settings.gap_share_for(problem), usual_multiplier(problem))
    q = iterate("survey", brief, seen, len(tried), backup, decay).q
    some, starts = problem.batch.take(rows), start_values(problem, q, backup)
    to_come = values_at(problem, q, backup, some.observation, some.allowed, some.step)
    regularisation = Regularisation(decay)
    if settings.weight_decay is None:
        regularisation = choose_regularisation(settings, problem, q, backup)

    def elsewhere(count: int) -> Array:
        extremes = tried[FITTED : FITTED + 1 + tried.shape[1]]
        ends = np.vstack([extremes, tried[coverage_set(starts, max(1, count // 3))]])
        between = multipliers_between(starts, max(1, count - len(ends)))
        return np.vstack([ends, between, tried[::-1]])[:count]

    return _Survey(starts, to_come[..., COST], regularisation, 3, elsewhere)


def _by_planning(
    settings: FittedQ, problem: Problem, states: States, tried: Array, rows: Array
) -> _Survey:
    model, steps = problem.counted(states), steps_to_plan(problem)
    planner = Planner(
        model, steps, problem.discounts, TableTuning.pseudo_count_in_simulator, model.well_tried()
    )
    time, starts, to_come = problem.features.time(problem.batch.step[rows]), [], []
    for multipliers in tried:
        values = planner.plan(multipliers).values
        starts.append(planner.model.start @ values[0])
        to_come.append(values[time, states.now[rows], COST])
    # Targets that are means over counts hold little noise, and so need little decay.
    decay = WEIGHT_DECAYS[0] if settings.weight_decay is None else settings.weight_decay
    found = np.array(starts), np.transpose(to_come)
    return _Survey(*found, Regularisation(decay), 1.8, planner.multipliers)


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    least, most = cost.min(axis=1), cost.max(axis=1)
    seen = np.unique(time)
    ends = np.array(
        [(np.quantile(least[time == t], 0.01), np.quantile(most[time == t], 0.99)) for t in seen]
    )
    return np.stack([np.interp(np.arange(steps), seen, end) for end in ends.T], axis=1)

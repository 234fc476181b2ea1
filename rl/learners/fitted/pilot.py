"""A short first fit that finds where a task's trade-off lies, so that users need not say."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from rl.learners.counting.planning import Planner
from rl.learners.counting.states import States
from rl.learners.counting.tuning import TableTuning
from rl.learners.fitted.iteration import FittedQ, iterate, steps_to_plan
from rl.learners.fitted.regularisation import Regularisation, choose_regularisation
from rl.learners.fitted.targets import penalised_backup, start_values, values_at
from rl.learners.fitted.tuning import FittedTuning
from rl.learners.problem import Problem
from rl.learners.regression import signal_scales, usual_multiplier
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set, multipliers_between, spread_multipliers
from rl.types import Array

STATES_SAMPLED = 50_000  # for the range of the cost still to come


class _Survey(NamedTuple):
    """What the policies for a wide range of multipliers expect."""

    start_values: Array  # [multipliers, 1 + costs]: the totals of an episode
    cost_to_come: Array  # [states, multipliers]: the first cost, from a sample of states
    regularisation: Regularisation
    far_ratio: float  # each multiplier beyond the useful range reaches about so many times further
    off_axis: Callable[[int], Array]  # so many multipliers that weigh the costs in other ratios


@dataclass(frozen=True)
class PilotFit:
    """Where reward is traded for cost, along the multiples of the `usual` multipliers."""

    usual: Array  # [costs]
    low: float  # a multiple below this saves hardly any cost
    high: float  # and one above this saves hardly any more
    enough: float  # this one saves all the cost that can be saved, to within the noise
    tried: Array  # the multiples that were tried, other than 0
    share_traded: Array  # the share of the trade-off that lies below each of them
    cost_ranges: Array  # [steps, 2]: the cost still to come, for the safest and boldest policies
    survey: _Survey
    tuning: FittedTuning

    def multipliers(self, heads: int) -> Array:
        """[heads * costs, costs]. Further costs leave fewer of them for multiples of the usual."""
        costs = len(self.usual)
        count = max(3, heads // costs**2)
        on_axis = self._multiples(count)[:, None] * self.usual
        rest = heads * costs - count
        return np.vstack([on_axis, self.survey.off_axis(rest)]) if rest else on_axis

    def _multiples(self, count: int) -> Array:
        """Zero, then close together where reward is traded for cost, and a few far beyond."""
        far_count = count // self.tuning.heads_per_far_head
        # Half of them are spread evenly over the range, on a log scale, in case the pilot is off.
        logs = np.linspace(np.log(self.low), np.log(self.high), 100)
        position = np.linspace(0, 1, 100) + np.interp(logs, np.log(self.tried), self.share_traded)
        marks = np.linspace(position[-1], position[0], count - 1 - far_count)[::-1]
        inner = np.exp(np.interp(marks, position, logs))
        # The far ones start close to the range, and then take ever longer strides.
        strides = far_count * np.linspace(0, 1, far_count + 1)[1:] ** 1.6
        return np.concatenate([[0], inner, self.high * self.survey.far_ratio**strides])


def pilot_fit(settings: FittedQ, problem: Problem) -> PilotFit:
    """Try multipliers over four decades, and see where reward is traded for cost."""
    tuning = settings.tuning
    batch = problem.batch
    usual = usual_multiplier(problem)
    states = problem.sufficient_states
    rows = np.arange(0, len(batch), ceil(len(batch) / STATES_SAMPLED))
    count = tuning.pilot_planned_multipliers if states else tuning.pilot_fitted_multipliers
    tried = np.append(0, np.geomspace(1 / tuning.pilot_reach, tuning.pilot_reach, count))
    on_axis = tried[:, None] * usual
    if states:
        survey = _by_planning(settings, problem, states, on_axis, rows)
    else:
        off_axis = spread_multipliers(usual, count * (len(usual) - 1), tuning.pilot_reach**0.75)
        survey = _by_network(settings, problem, np.vstack([on_axis, off_axis]), rows)

    reward = survey.start_values[: len(tried), REWARD]
    cost = survey.start_values[: len(tried), COSTS] @ usual
    saved = -np.diff(np.minimum.accumulate(cost))
    given_up = -np.diff(np.maximum.accumulate(reward[::-1])[::-1])
    # A saving that gives up no reward, such as that of not dawdling, is no part of the trade-off.
    traded = np.sqrt(saved * given_up)
    if saved.sum() > tuning.least_saving * signal_scales(problem)[REWARD] and traded.sum() > 0:
        share_traded = np.append(0, np.cumsum(traded)) / traded.sum()
        low_share, high_share = tuning.trade_off_shares
        low = tried[max(1, int(np.argmax(share_traded > low_share)) - 1)]
        high = tried[np.argmax(share_traded >= high_share)]
        enough = tried[1 + np.argmax(np.cumsum(saved) >= tuning.enough_saving * saved.sum())]
    else:
        share_traded = np.zeros(len(tried))
        low = tried[1]
        high = tried[-1]
        enough = tried[-1]

    # Where the whole trade-off sits at one multiplier, its estimate needs room on both sides.
    room = max(1, (tuning.least_multiplier_span * low / high) ** 0.5)
    time = problem.features.time(batch.step[rows])
    return PilotFit(
        usual=usual,
        low=float(low / room),
        high=float(high * room),
        enough=float(enough),
        tried=tried[1:],
        share_traded=share_traded[1:],
        cost_ranges=_ranges_by_time(survey.cost_to_come, time, problem.features.steps),
        survey=survey,
        tuning=tuning,
    )


def _by_network(settings: FittedQ, problem: Problem, tried: Array, rows: Array) -> _Survey:
    """A survey with few updates, and without the episodes that choose the weight decay."""
    tuning = settings.tuning
    brief = replace(settings, updates=settings.updates // tuning.pilot_shorter_by)
    decay = tuning.pilot_weight_decay if settings.weight_decay is None else settings.weight_decay
    training = replace(problem, batch=problem.batch.whole_episodes(~problem.batch.held_out()))
    backup = penalised_backup(tried, settings.gap_share_for(problem), usual_multiplier(problem))
    q = iterate("survey", brief, training, len(tried), backup, decay).q
    starts = start_values(problem, q, backup)
    sample = problem.batch.take(rows)
    to_come = values_at(problem, q, backup, sample.observation, sample.allowed, sample.step)
    regularisation = Regularisation(decay)
    if settings.weight_decay is None:
        regularisation = choose_regularisation(settings, problem, q, backup)

    def off_axis(count: int) -> Array:
        # The last multiplier on the axis avoids every cost, and each of the next avoids one alone.
        extremes = tried[tuning.pilot_fitted_multipliers :][: 1 + tried.shape[1]]
        ends = np.vstack([extremes, tried[coverage_set(starts, max(1, count // 3))]])
        between = multipliers_between(starts, max(1, count - len(ends)))
        return np.vstack([ends, between, tried[::-1]])[:count]

    return _Survey(starts, to_come[..., COST], regularisation, tuning.far_ratio_fitted, off_axis)


def _by_planning(
    settings: FittedQ, problem: Problem, states: States, tried: Array, rows: Array
) -> _Survey:
    """A survey by backward induction in the counts."""
    model = problem.counted(states)
    pseudo_count = TableTuning().pseudo_count_in_simulator
    steps = steps_to_plan(problem)
    planner = Planner(model, steps, problem.discounts, pseudo_count, model.well_tried())
    time = problem.features.time(problem.batch.step[rows])
    starts = []
    to_come = []
    for multipliers in tried:
        values = planner.plan(multipliers).values
        starts.append(model.start @ values[0])
        to_come.append(values[time, states.now[rows], COST])
    # Targets that are means over counts hold little noise, and so need little decay.
    least_decay = settings.tuning.weight_decays[0]
    decay = least_decay if settings.weight_decay is None else settings.weight_decay
    return _Survey(
        start_values=np.array(starts),
        cost_to_come=np.transpose(to_come),
        regularisation=Regularisation(decay),
        far_ratio=settings.tuning.far_ratio_planned,
        off_axis=planner.multipliers,
    )


def _ranges_by_time(cost: Array, time: Array, steps: int) -> Array:
    """[steps, 2]: nearly the least and the greatest of [states, multipliers] costs at each time."""
    seen = np.unique(time)
    least = [np.quantile(cost[time == t].min(axis=1), 0.01) for t in seen]
    most = [np.quantile(cost[time == t].max(axis=1), 0.99) for t in seen]
    return np.column_stack([np.interp(np.arange(steps), seen, end) for end in (least, most)])

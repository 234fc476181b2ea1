"""From logged steps, whatever file held them, to transitions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rl.data.actions import Actions
from rl.data.observations import Layout
from rl.data.prices import prices_of
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.envs.base import LoggedData
from rl.envs.spaces import MAX_ACTIONS
from rl.errors import InputError
from rl.logs.settings import ReadOptions
from rl.types import MAX_HORIZON, Array

MAX_FRACTIONAL_ACTIONS = 50  # a few doses or prices are choices; more are a continuous action


class Steps(NamedTuple):
    """A row per step, episode after episode."""

    last: Array  # closes its episode
    terminated: Array
    observation: Array
    action: Array
    reward: Array
    cost: Array  # it may have a column for each cost
    next_observation: Array | None = None  # without it, the next row's
    propensity: Array | None = None
    unit: Array | None = None
    stratum: Array | None = None  # the part of a trial within which actions were drawn alike
    allowed: Array | None = None
    weight: Array | None = None  # this and the rest are as in `Transitions`
    dose: Array | None = None
    outcomes: Array | None = None
    outcome_costs: Array | None = None
    adjustment: Array | None = None


def logged_data(
    layout: Layout, actions: Actions, steps: Steps, options: ReadOptions, **columns: Any
) -> LoggedData:
    """`columns` are the fields of the task that only a table has, with any prices."""
    firsts = np.flatnonzero(np.append(True, steps.last[:-1]))
    episode = np.cumsum(steps.last) - steps.last
    step = np.arange(len(episode)) - firsts[episode]
    longest, notes = int(step.max()) + 1, []
    horizon = options.horizon or longest
    if horizon > MAX_HORIZON:
        raise InputError(
            f"An episode of the logs has {longest:,} steps, and the limit is {MAX_HORIZON:,}. "
            "Set env.horizon to a shorter length."
        )
    ended = steps.terminated | ((step == horizon - 1) & (not options.continuing))
    kept, following = step < horizon, steps.next_observation
    if longest > horizon:
        notes.append(f"{np.count_nonzero(~kept):,} rows past env.horizon={horizon} are not used.")
    if following is None:
        following = np.roll(steps.observation, -1, axis=0)
        following[steps.last] = steps.observation[steps.last]
        if (dangling := steps.last & ~ended & kept).any():
            kept &= ~dangling
            notes.append(
                f"{np.count_nonzero(dangling):,} episodes are cut, not ended. The last row of each "
                "serves only as the next state of the row before."
            )
    if not kept.any():
        raise InputError("Every episode is cut after one row, so no step has a known outcome.")
    task = Task(layout, actions, horizon, options.continuing, logged=True, **columns)
    task = task.with_costs(options.costs, options.max_cost)
    cost = steps.cost.reshape(len(step), -1)
    propensity, warnings = steps.propensity, tuple[str, ...]()
    if options.prices and not columns:  # a table's reader has seen to them
        prices, warnings = given_prices(actions, options)
        if any(isinstance(price, str) for price in prices):
            raise InputError("env.prices may name columns only in a table. Give numbers.")
        task, cost = replace(task, prices=prices), np.array(prices)[steps.action, None]
    if task.prices and task.one_step and options.max_cost is None:
        task = replace(task, max_cost=(max(*task.prices, float(cost.max())),))
    if not task.one_step:  # a step's price then depends on where the policy has led
        task = replace(task, row_prices=())
    allowed = (
        np.broadcast_to(True, (len(step), len(actions))) if steps.allowed is None else steps.allowed
    )
    if actions.continuous:
        propensity = None
    elif options.propensity == "randomised" or options.outcomes:
        stratum = 0 * step if steps.stratum is None else steps.stratum
        if task.eligibility:  # a trial draws among the actions that a row may get
            patterns = np.column_stack([stratum, allowed])
            # NumPy 2.0.0 gives the inverse a second axis.
            stratum = np.unique(patterns, axis=0, return_inverse=True)[1].ravel()
        arm, weight = stratum * len(actions) + steps.action, steps.weight
        propensity = np.bincount(arm, weight)[arm] / np.bincount(stratum, weight)[stratum]
        task = replace(task, propensities="randomised")
    elif propensity is not None:
        task = replace(task, propensities="logged")
    task = replace(task, max_cost=(0.0,)) if options.cost == "none" else task
    before = episode, step, steps.observation, allowed, steps.action
    later = task.allowed_in(following) if task.eligibility else allowed
    batch = Transitions(task, *before, steps.reward, cost, following, later, ended, propensity)
    batch = replace(batch, unit=steps.unit, weight=steps.weight, dose=steps.dose)
    batch = replace(batch, outcomes=steps.outcomes, outcome_costs=steps.outcome_costs)
    batch = replace(batch, adjustment=steps.adjustment)
    return LoggedData(batch if kept.all() else batch.whole_episodes(kept), notes, warnings)


def given_prices(actions: Actions, options: ReadOptions) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """Each action's price or column, and any warning."""
    prices, spare = prices_of(actions, options.prices or {})
    unused = f"The logs never take {listed(spare)}, which env.prices names, so no policy will."
    return prices, (unused,) * bool(spare)


def numbered_actions(logged: Array, where: str) -> tuple[Array, Actions]:
    """Each action's position among the values that were logged, unless they are continuous."""
    values = np.unique(logged)
    whole = bool((values % 1 == 0).all())
    if logged.size > len(logged) or (not whole and len(values) > MAX_FRACTIONAL_ACTIONS):
        if logged[0].size > MAX_ACTIONS:
            raise InputError(f"{where} holds actions of over {MAX_ACTIONS:,} numbers, the limit.")
        actions = Actions.spanning(logged)
        return actions.encode(logged), actions
    if len(values) > MAX_ACTIONS:
        raise InputError(
            f"{where} holds {len(values):,} different whole numbers, and the limit for discrete "
            f"actions is {MAX_ACTIONS:,}. Round them to a few levels or, if they are continuous, "
            "divide them by 1,000."
        )
    listed = tuple(int(value) if whole else value for value in values.tolist())
    return np.searchsorted(values, logged.ravel()), Actions((len(values),), values=listed)


def require_finite(values: Array, what: str) -> None:
    if not (finite := np.isfinite(values)).all():
        row = np.argwhere(~finite)[0, 0]
        raise InputError(f"{what} holds NaN or infinity, first at index {row}. It must be finite.")

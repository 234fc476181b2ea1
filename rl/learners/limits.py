"""Learning under a limit on each episode, as an ordinary problem with the total in its state.

The total's dynamics are known, so any transition shows what would have happened at any total.
Past the limit only the safest policy's action is allowed, so values there are those of playing it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from rl.data.checkpoints import Checkpoints
from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family
from rl.families.limited import LimitedFamily
from rl.families.totals import (
    Levels,
    check_never_negative,
    layout_with_total,
    totals_before,
    under_limit,
    with_total,
)
from rl.learners.base import BatchLearner
from rl.learners.counting.counts import CountedModel, shows_what_follows
from rl.learners.counting.states import FEW_STATES, States
from rl.learners.declarations import Takes
from rl.learners.fitted.mftq import Mftq
from rl.learners.problem import MAX_STATE_STEPS, Problem
from rl.learners.regression import usual_multiplier
from rl.learners.table import Table
from rl.models.cells import Cells
from rl.models.features import fit_features
from rl.ops.seeds import stream
from rl.rollouts.players import actions_by_step
from rl.types import Array

log = logging.getLogger(__name__)

# All were set by hand on the built-in tasks.
MOST_ROWS, MOST_BYTES, MOST_COPIES = 1_000_000, 400e6, 12
PROHIBITIVE, SAFEST_DECAY = 300, 0.04  # the first is in usual multipliers
COST_BINS = 4  # for each level, where a step's cost takes many values


def limited(
    problem: Problem,
    risk: Risk,
    learner: BatchLearner,
    fit: Callable[[Problem, BatchLearner], Family],
) -> Problem:
    """The problem under any limit that `risk` sets. `fit` learns the policy for past the limit."""
    if risk.limit is None:
        return problem
    batch = problem.batch
    if learner.members(problem)[0].lacks(Takes.SEVERAL_STEPS):  # no step has a total yet
        return replace(problem, batch=under_limit(batch.task.under(risk), batch))
    unsaved = replace(problem, checkpoints=Checkpoints())  # their names are the main fit's
    return LimitedProblem.of(problem, risk, fit(unsaved, _safest_learner(learner, problem)))


def prices_for_a_cap(task: Task, risk: Risk) -> Array:
    """The task's prices, or none if they cannot make the limit certain."""
    cheapest = min(task.prices, default=0)
    if cheapest and cheapest * (task.horizon or np.inf) > risk.threshold:
        log.warning("warning: even the cheapest actions can pass risk.limit, so it is no cap.")
        return np.zeros(0)
    return np.array(task.prices, float)


def _safest_learner(learner: BatchLearner, problem: Problem) -> BatchLearner:
    """A learner of only the policy of least cost."""
    multipliers = (PROHIBITIVE * usual_multiplier(problem).item(),)
    if isinstance(learner, Table):
        return replace(learner, multipliers=multipliers)
    if problem.states and Table.is_trusted(problem):
        table = Table(multipliers=multipliers)
        if table.has_room(problem, len(problem.states.cells)):
            return table
    updates = getattr(learner.with_q_values(), "updates", Mftq.updates)
    return Mftq(updates=max(1, updates // 2), weight_decay=SAFEST_DECAY, multipliers=multipliers)


@dataclass(frozen=True)
class LimitedProblem(Problem):
    """A problem whose batch is copies of the `plain` one. Only the first has the true totals."""

    relabelled = True

    plain: Problem = field(kw_only=True)
    levels: Levels = field(kw_only=True)
    safest: Family = field(kw_only=True)

    @classmethod
    def of(cls, plain: Problem, risk: Risk, safest: Family) -> Self:
        check_never_negative(plain.batch.cost)
        levels = Levels.of(risk, plain.batch.cost)
        batch = _relabelled(plain.batch, levels, safest, stream(plain.seed, "totals"))
        given = plain.seed, plain.gamma, plain.gamma_c, plain.device, plain.checkpoints
        return cls(batch, fit_features(batch), *given, plain=plain, levels=levels, safest=safest)

    @property
    def most_cost(self) -> float:
        return float(np.nan_to_num(self.batch.task.maxima[0], nan=np.inf))

    def wrapped(self, within: Family) -> LimitedFamily:
        task = self.plain.batch.task.under(self.levels.risk)
        return LimitedFamily(task, within, self.safest, self.levels.totals, self._prices_for_a_cap)

    @cached_property
    def _prices_for_a_cap(self) -> Array:
        return prices_for_a_cap(self.plain.batch.task, self.levels.risk)

    @cached_property
    def _plain_states(self) -> States | None:
        return self.plain.states or States.repeating(self.plain.batch, FEW_STATES)

    @cached_property
    def _pairs(self) -> tuple[Cells, Array]:
        """Every state at every level, and their numbers as [states, levels]."""
        assert self._plain_states
        cells, inputs = self._plain_states.cells, self.levels.inputs
        rows = cells.centres.repeat(len(inputs), axis=0)
        rows = with_total(self.plain.batch.task.layout, rows, np.tile(inputs, len(cells)))
        both = Cells.around(rows, np.append(cells.spread, np.float32(1)))
        return both, both.exactly(rows).reshape(len(cells), -1)

    @cached_property
    def states(self) -> States | None:
        plain = self._plain_states
        if not plain or len(plain.cells) * len(self.levels.inputs) > MAX_STATE_STEPS / 8:
            return None
        cells, batch = self._pairs[0], self.batch
        return States(cells, *map(cells.exactly, (batch.observation, batch.next_observation)))

    @cached_property
    def sufficient_states(self) -> States | None:
        states = self.plain.sufficient_states and self.states
        small = states and len(states.cells) * self.features.steps <= MAX_STATE_STEPS
        return states if small else None

    @cached_property
    def _counted(self) -> CountedModel:
        """Every counted step counts at every level."""
        assert self._plain_states
        states, (cells, number), levels = self._plain_states, self._pairs, self.levels
        model, actions = self.plain.counted(states), len(self.batch.task.actions)
        pair, following, cost, count = _distinct_steps(self.plain.batch, states, levels)
        derived, parts, on = np.zeros(len(cells) * actions), [], following >= 0
        for level in range(levels.passed + 1):
            position, costs = levels.after(np.full(len(cost), level), cost)
            own = number[pair // actions, level] * actions + pair % actions
            derived += np.bincount(own, count * costs, len(derived))
            for to, share in (
                (np.floor(position), 1 - position % 1),
                (np.ceil(position), position % 1),
            ):
                at = on & (share > 0)
                parts.append(
                    ((count * share)[at], own[at], number[following[at], to[at].astype(int)])
                )
        shares, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        state, at_level = np.divmod(np.argsort(number.ravel()), levels.passed + 1)
        counts, allowed = model.counts[state], model.allowed[state]
        safest = _only_safest(self.safest, model.states.centres, 0 * model.start, model.allowed)
        allowed[at_level == levels.passed] = safest[state[at_level == levels.passed]]
        return CountedModel(
            cells,
            model.start[state] * (at_level == 0),
            allowed,
            counts,
            np.dstack([model.signals[state, :, 0], derived.reshape(-1, actions) / counts.clip(1)]),
            model.moves[state],
            sparse.csr_array((shares, (rows, columns)), (len(derived), len(cells))),
            model.lost[state],
        )


def _distinct_steps(
    batch: Transitions, states: States, levels: Levels
) -> tuple[Array, Array, Array, Array]:
    """Each distinct step's pair, next state or -1, mean cost, and count."""
    following = np.where(shows_what_follows(batch) & ~batch.ended, states.following, -1)
    costs, bins = np.unique(paid := batch.cost[:, 0], return_inverse=True)
    if len(costs) > (most := COST_BINS * levels.passed):
        bins = np.searchsorted(np.linspace(0, levels.risk.threshold, most), paid)
    key = (states.pairs(batch) * (len(states.cells) + 1) + following + 1) * (bins.max() + 1) + bins
    _, first, group, count = np.unique(key, True, True, True)
    cost = paid[first] + np.bincount(group, paid - paid[first][group]) / count
    return states.pairs(batch)[first], following[first], cost, count


def _relabelled(
    batch: Transitions, levels: Levels, safest: Family, rng: np.random.Generator
) -> Transitions:
    # An episode's copies are then all held out, or none is.
    batch = batch.take(batch.episode < (batch.episodes // 10 * 10 or 10))
    layout, task = batch.task.layout, batch.task.under(levels.risk)
    task = replace(task, layout=layout_with_total(layout))
    now = _only_safest(safest, batch.observation, batch.step, batch.allowed)
    later = _only_safest(safest, batch.next_observation, batch.step + 1, batch.next_allowed)
    reachable = np.ceil(levels.position(batch.step * batch.cost.max())).astype(int)

    def copy(level: Array) -> Transitions:
        position, cost = levels.after(level, batch.cost[:, 0])
        after = (position + rng.random(len(level))).astype(int)  # rounded without bias
        return replace(
            batch,
            task=task,
            observation=with_total(layout, batch.observation, levels.inputs[level]),
            next_observation=with_total(layout, batch.next_observation, levels.inputs[after]),
            allowed=np.where((level == levels.passed)[:, None], now, batch.allowed),
            next_allowed=np.where((after == levels.passed)[:, None], later, batch.next_allowed),
            cost=cost[:, None],
        )

    first = copy(levels.position(totals_before(batch)[:, 0]).round().astype(int))
    room = min(MOST_ROWS // len(batch), int(MOST_BYTES // first.nbytes), MOST_COPIES)
    others = (
        copy(rng.integers(reachable + 1)) for _ in range(max(1, min(room - 1, levels.passed)))
    )
    return concatenate([first, *others])


def _only_safest(safest: Family, rows: Array, step: Array, allowed: Array) -> Array:
    """Masks that allow only the action that `safest` takes."""
    (action,) = actions_by_step(safest, rows, step, allowed, [0])
    return action[:, None] == np.arange(allowed.shape[1])

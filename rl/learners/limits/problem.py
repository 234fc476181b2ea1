"""A batch under a limit on each episode, as an ordinary problem with the total in its state.

The total's dynamics are known, so any transition shows what would have happened at any total.
Past the limit only the safest policy's action is allowed, so values there are those of playing it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family
from rl.families.totals import (
    Levels,
    task_with_total,
    totals_before,
    with_total,
)
from rl.learners.counting.counts import CountedModel, shows_what_follows
from rl.learners.counting.states import FEW_STATES, States
from rl.learners.problem import MAX_STATE_STEPS, Problem
from rl.models.cells import Cells
from rl.models.features import fit_features
from rl.ops.seeds import stream
from rl.rollouts.players import actions_by_step
from rl.types import Array

# All were set by hand on the built-in tasks. They bound the relabelled batch.
MOST_ROWS = 1_000_000
MOST_BYTES = 400e6
MOST_COPIES = 12
COST_BINS = 4  # for each level, where a step's cost takes many values


@dataclass(frozen=True)
class LimitedProblem(Problem):
    """A problem whose batch is copies of the `plain` one. Only the first has the true totals."""

    relabelled = True

    plain: Problem = field(kw_only=True)
    levels: Levels = field(kw_only=True)
    safest: Family = field(kw_only=True)

    @classmethod
    def of(cls, plain: Problem, levels: Levels, safest: Family) -> Self:
        """The problem in which `safest` must play past the limit."""
        batch = _relabelled(plain.batch, levels, safest, stream(plain.seed, "totals"))
        return cls(
            batch,
            fit_features(batch),
            plain.seed,
            plain.gamma,
            plain.gamma_c,
            plain.device,
            plain.checkpoints,
            plain=plain,
            levels=levels,
            safest=safest,
        )

    @property
    def most_cost(self) -> float:
        return float(np.nan_to_num(self.batch.task.maxima[0], nan=np.inf))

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
    layout = batch.task.layout
    task = task_with_total(batch.task, levels.risk)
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

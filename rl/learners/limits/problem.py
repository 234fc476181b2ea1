"""A batch under a limit on each episode, as an ordinary problem with the total in its state.

The total's dynamics are known, so any transition shows what would have happened at any total.
Past the limit only the safest policy's action is allowed, so values there are those of playing it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family
from rl.families.totals import Levels, task_with_total, totals_before, with_total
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
        cells = self._plain_states.cells
        inputs = self.levels.inputs
        rows = cells.centres.repeat(len(inputs), axis=0)
        rows = with_total(self.plain.batch.task.layout, rows, np.tile(inputs, len(cells)))
        pairs = Cells.around(rows, np.append(cells.spread, np.float32(1)))
        return pairs, pairs.exactly(rows).reshape(len(cells), -1)

    @cached_property
    def states(self) -> States | None:
        plain = self._plain_states
        if not plain or len(plain.cells) * len(self.levels.inputs) > MAX_STATE_STEPS / 8:
            return None
        cells, _ = self._pairs
        batch = self.batch
        return States(
            cells, cells.exactly(batch.observation), cells.exactly(batch.next_observation)
        )

    @cached_property
    def sufficient_states(self) -> States | None:
        states = self.plain.sufficient_states and self.states
        is_small = states and len(states.cells) * self.features.steps <= MAX_STATE_STEPS
        return states if is_small else None

    @cached_property
    def _counted(self) -> CountedModel:
        """Every counted step counts at every level."""
        assert self._plain_states
        plain = self.plain.counted(self._plain_states)
        cells, numbers = self._pairs
        steps = _distinct_steps(self.plain.batch, self._plain_states, self.levels)
        action_count = len(self.batch.task.actions)
        cost_sums, arrivals = _at_every_level(steps, self.levels, numbers, action_count)

        state, level = np.divmod(np.argsort(numbers.ravel()), self.levels.passed + 1)
        has_passed = level == self.levels.passed
        safest = _only_safest(self.safest, plain.states.centres, 0 * plain.start, plain.allowed)
        allowed = np.where(has_passed[:, None], safest[state], plain.allowed[state])
        counts = plain.counts[state]
        return CountedModel(
            cells,
            start=plain.start[state] * (level == 0),
            allowed=allowed,
            counts=counts,
            signals=np.dstack([plain.signals[state, :, 0], cost_sums / counts.clip(1)]),
            moves=plain.moves[state],
            arrivals=arrivals,
            lost=plain.lost[state],
        )


class _DistinctSteps(NamedTuple):
    """The batch's steps, with those that are alike merged. Each field is [steps]."""

    state_action: Array  # state * actions + action
    following: Array  # the next state, or -1
    cost: Array  # the mean
    times: Array  # how many steps were merged


def _distinct_steps(batch: Transitions, states: States, levels: Levels) -> _DistinctSteps:
    state_action = states.pairs(batch)
    following = np.where(shows_what_follows(batch) & ~batch.ended, states.following, -1)
    paid = batch.cost[:, 0]
    distinct_costs, cost_bin = np.unique(paid, return_inverse=True)
    most_bins = COST_BINS * levels.passed
    if len(distinct_costs) > most_bins:
        cost_bin = np.searchsorted(np.linspace(0, levels.risk.threshold, most_bins), paid)
    move = state_action * (len(states.cells) + 1) + following + 1
    key = move * (cost_bin.max() + 1) + cost_bin
    _, first, group, count = np.unique(
        key, return_index=True, return_inverse=True, return_counts=True
    )
    # Summing the differences keeps a cost that never varies exact.
    cost = paid[first] + np.bincount(group, paid - paid[first][group]) / count
    return _DistinctSteps(state_action[first], following[first], cost, count)


def _at_every_level(
    steps: _DistinctSteps, levels: Levels, numbers: Array, action_count: int
) -> tuple[Array, sparse.csr_array]:
    """The sums of the derived cost, [pairs, actions], and the arrivals, [pairs * actions, pairs].

    `numbers` is [states, levels]. A total between two levels arrives at each in proportion.
    """
    state, action = np.divmod(steps.state_action, action_count)
    goes_on = steps.following >= 0
    cost_sums = np.zeros(numbers.size * action_count)
    entries = []
    for level in range(levels.passed + 1):
        position, derived_cost = levels.after(np.full(len(state), level), steps.cost)
        origin = numbers[state, level] * action_count + action
        cost_sums += np.bincount(origin, steps.times * derived_cost, len(cost_sums))
        fraction = position % 1
        for next_level, share in (np.floor(position), 1 - fraction), (np.ceil(position), fraction):
            arrives = goes_on & (share > 0)
            destination = numbers[steps.following[arrives], next_level[arrives].astype(int)]
            entries.append(((steps.times * share)[arrives], origin[arrives], destination))
    counts, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    arrivals = sparse.csr_array((counts, (rows, columns)), (len(cost_sums), numbers.size))
    return cost_sums.reshape(-1, action_count), arrivals


def _relabelled(
    batch: Transitions, levels: Levels, safest: Family, rng: np.random.Generator
) -> Transitions:
    """The batch at its true totals, and then copies of it at random ones that could be reached."""
    # With a multiple of 10 episodes, an episode's copies are all held out, or none is.
    batch = batch.take(batch.episode < (batch.episodes // 10 * 10 or 10))
    layout = batch.task.layout
    task = task_with_total(batch.task, levels.risk)
    safest_now = _only_safest(safest, batch.observation, batch.step, batch.allowed)
    safest_next = _only_safest(safest, batch.next_observation, batch.step + 1, batch.next_allowed)

    def at_levels(level: Array) -> Transitions:
        position, cost = levels.after(level, batch.cost[:, 0])
        next_level = (position + rng.random(len(level))).astype(int)  # rounded without bias
        has_passed = (level == levels.passed)[:, None]
        will_have_passed = (next_level == levels.passed)[:, None]
        return replace(
            batch,
            task=task,
            observation=with_total(layout, batch.observation, levels.inputs[level]),
            next_observation=with_total(layout, batch.next_observation, levels.inputs[next_level]),
            allowed=np.where(has_passed, safest_now, batch.allowed),
            next_allowed=np.where(will_have_passed, safest_next, batch.next_allowed),
            cost=cost[:, None],
        )

    true = at_levels(levels.position(totals_before(batch)[:, 0]).round().astype(int))
    room = min(MOST_ROWS // len(batch), int(MOST_BYTES // true.nbytes), MOST_COPIES)
    copies = max(1, min(room - 1, levels.passed))
    highest = np.ceil(levels.position(batch.step * batch.cost.max())).astype(int)
    return concatenate([true, *(at_levels(rng.integers(highest + 1)) for _ in range(copies))])


def _only_safest(safest: Family, rows: Array, step: Array, allowed: Array) -> Array:
    """[rows, actions] masks that allow only the action that `safest` takes."""
    (action,) = actions_by_step(safest, rows, step, allowed, [0])
    return action[:, None] == np.arange(allowed.shape[1])

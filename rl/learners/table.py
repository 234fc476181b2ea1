"""`learner=table`: count a model, and plan in it exactly for each multiplier."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from rl.data.costs import plain
from rl.errors import InputError
from rl.families.table import TableFamily
from rl.learners.base import BatchLearner, Fit
from rl.learners.counting.planning import IN_A_SIMULATOR, Planner, TabularPolicy
from rl.learners.counting.states import FEW_STATES, MAX_STATE_ACTIONS, States, most_predictive
from rl.learners.declarations import FROM_A_BATCH
from rl.learners.fitted.iteration import Heads, steps_to_plan
from rl.learners.multipliers import Multipliers, distinct
from rl.learners.problem import Problem
from rl.ops.seeds import stream
from rl.types import Array, Count

# Made-up tries of each action. Both were set by hand on Gymnasium's grids and on icu-sepsis.
IN_LOGS, WHILE_EXPLORING = 0.2, 1.0
LEAST_TRIES_IN_LOGS = 10
EXPLORERS, EXPLORERS_MULTIPLIERS = 16, 8
HASTE = 0.98  # a further discount, so that an explorer makes for the nearest unknown at once
LOOKAHEAD = 150  # steps, beyond which that discount leaves an explorer little to see
MAX_ENTRIES = 2**25  # settings times steps times states


class TooManyStates(InputError):
    pass


@dataclass(frozen=True)
class Table(BatchLearner):
    name = "table"
    takes, models_logging = FROM_A_BATCH, True

    heads: Heads = 21  # the most multipliers to choose for each cost, where none are listed
    multipliers: Multipliers | None = None
    least_tries: Count | None = None  # an action with fewer is not chosen, if another has more
    # Observations that do not repeat are grouped into so many cells, or else refused.
    cells: Annotated[int, Ge(2), Le(4096)] | Literal["auto"] | None = None

    def fit_batch(self, problem: Problem) -> Fit:
        states, task = self._states(problem), problem.batch.task
        if not self.has_room(problem, count := len(states.cells)):
            raise TooManyStates(
                f"A table for {count:,} states and {steps_to_plan(problem):,} steps would have "
                f"over {MAX_ENTRIES:,} entries. Lower env.horizon or learner.heads, or use mftq."
            )
        planner = self._planner(problem, states)
        listed = self.multipliers or planner.multipliers(self.heads * task.cost_count)
        multipliers = distinct(listed, task)
        family = _family(problem, planner, multipliers, list(map(planner.plan, multipliers)))
        return Fit(family, {}, {"multipliers": plain(multipliers), "states": float(count)})

    def has_room(self, problem: Problem, states: int) -> bool:
        settings = len(self.multipliers or range(self.heads * problem.batch.task.cost_count))
        return settings * steps_to_plan(problem) * states <= MAX_ENTRIES

    def is_enough(self, problem: Problem) -> bool:
        """Whether counts hold all that can be learned, and their table fits."""
        states = problem.sufficient_states
        return bool(states and self.has_room(problem, len(states.cells)))

    @staticmethod
    def is_trusted(problem: Problem) -> bool:
        """Whether a table is judged fairly. Logs flatter one, unless its counts are well filled."""
        if not (problem.batch.task.logged and problem.states):
            return not problem.batch.task.logged
        tries = problem.counted(problem.states).counts
        return bool(tries[tries >= LEAST_TRIES_IN_LOGS].sum() >= tries.sum() / 2)

    def explorers(self, problem: Problem, states: States, optimistic: bool = True) -> TableFamily:
        """Policies across the frontier. Optimistic ones are each drawn to other untried actions."""
        cautious, rng = self._planner(problem, states), stream(problem.seed, "explorers")
        room = max(1, MAX_ENTRIES // (EXPLORERS * len(states.cells)))
        cautious = replace(cautious, steps=min(cautious.steps, LOOKAHEAD, room))
        task = problem.batch.task
        count = EXPLORERS_MULTIPLIERS * task.cost_count
        known = distinct(self.multipliers or cautious.multipliers(count, roughly=True), task)
        if not optimistic:
            return _family(problem, cautious, known, list(map(cautious.plan, known)))
        multipliers = known[np.resize(rng.permutation(len(known)), EXPLORERS)]
        model, plans = cautious.model, []
        hopeful = replace(cautious, choices=model.allowed, optimistic=True)
        for multiplier in multipliers:
            made_up = WHILE_EXPLORING * rng.exponential(size=model.counts.shape)
            own = replace(hopeful, made_up=made_up, discounts=HASTE * cautious.discounts)
            plans.append(own.plan(multiplier))
        return _family(problem, cautious, multipliers, plans)

    def _states(self, problem: Problem) -> States:
        batch, rng = problem.batch, stream(problem.seed, "cells")
        if problem.relabelled and not problem.states:
            raise TooManyStates("With risk.limit, table needs observations that repeat. Use auto.")
        if isinstance(self.cells, int) and not problem.relabelled:
            return States.grouped(batch, self.cells, rng)
        if found := problem.states or (not self.cells and States.repeating(batch, FEW_STATES)):
            return found
        if self.cells:
            return most_predictive(batch, rng)
        raise TooManyStates(
            f"table needs observations that repeat, with up to {MAX_STATE_ACTIONS:,} pairs of a "
            f"state and an action, and these {len(batch):,} steps show too many. Use learner=auto, "
            "or group them with learner.cells=auto."
        )

    def _planner(self, problem: Problem, states: States) -> Planner:
        logged, model = problem.batch.task.logged, problem.counted(states)
        tried = model.well_tried(self.least_tries or (LEAST_TRIES_IN_LOGS if logged else 1))
        made_up = IN_LOGS if logged else IN_A_SIMULATOR
        return Planner(model, steps_to_plan(problem), problem.discounts, made_up, tried)


def _family(
    problem: Problem, planner: Planner, multipliers: Array, plans: list[TabularPolicy]
) -> TableFamily:
    """A plan that does not reach the horizon keeps to its first step."""
    steps, cells = problem.features.steps, planner.model.states
    kept = steps if planner.steps >= steps else 1
    each = ((plan.actions[:kept], plan.values[:kept], plan.advantages) for plan in plans)
    planned = map(np.array, zip(*each, strict=True))
    return TableFamily(problem.batch.task, cells.centres, cells.spread, multipliers, *planned)

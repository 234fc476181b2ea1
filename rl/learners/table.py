"""`learner=table`: count a model, and plan in it exactly for each multiplier."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Le

from rl.data.costs import plain
from rl.errors import InputError
from rl.families.table import TableFamily
from rl.learners.base import BatchLearner, Fit
from rl.learners.counting.grouping import best_cells, grouped
from rl.learners.counting.planning import Planner, TabularPolicy
from rl.learners.counting.states import FEW_STATES, MAX_STATE_ACTIONS, States
from rl.learners.counting.tuning import TableTuning
from rl.learners.declarations import FROM_A_BATCH
from rl.learners.fitted.iteration import Heads, steps_to_plan
from rl.learners.multipliers import Multipliers, distinct
from rl.learners.problem import Problem
from rl.ops.seeds import stream
from rl.types import Array, Count

MAX_ENTRIES = 2**25  # settings times steps times states, which bounds a policy's memory


class TooManyStates(InputError):
    """A table cannot hold this task."""


@dataclass(frozen=True)
class Table(BatchLearner):
    """Model-based planning in counts of the states, or of cells of observations."""

    name = "table"
    takes = FROM_A_BATCH
    models_logging = True
    tuning: ClassVar[TableTuning] = TableTuning()

    heads: Heads = 21  # the most multipliers to choose for each cost, where none are listed
    multipliers: Multipliers | None = None
    least_tries: Count | None = None  # an action with fewer is not chosen, if another has more
    # Observations that do not repeat are grouped into so many cells, or else refused.
    cells: Annotated[int, Ge(2), Le(4096)] | Literal["auto"] | None = None

    def fit_batch(self, problem: Problem) -> Fit:
        task = problem.batch.task
        states = self._states(problem)
        count = len(states.cells)
        if not self.has_room(problem, count):
            raise TooManyStates(
                f"A table for {count:,} states and {steps_to_plan(problem):,} steps would have "
                f"over {MAX_ENTRIES:,} entries. Lower env.horizon or learner.heads, or use mftq."
            )
        planner = self._planner(problem, states)
        listed = self.multipliers or planner.multipliers(self.heads * task.cost_count)
        multipliers = distinct(listed, task)
        plans = [planner.plan(multiplier) for multiplier in multipliers]
        family = _family(problem, planner, multipliers, plans)
        return Fit(family, {}, {"multipliers": plain(multipliers), "states": float(count)})

    def has_room(self, problem: Problem, states: int) -> bool:
        """Whether the plans for so many states fit in memory."""
        settings = len(self.multipliers or range(self.heads * problem.batch.task.cost_count))
        return settings * steps_to_plan(problem) * states <= MAX_ENTRIES

    def is_enough(self, problem: Problem) -> bool:
        """Whether counts hold all that can be learned, and their table fits."""
        states = problem.sufficient_states
        return bool(states and self.has_room(problem, len(states.cells)))

    @classmethod
    def is_trusted(cls, problem: Problem) -> bool:
        """Whether a table is judged fairly. Logs overrate one whose counts are not well filled."""
        if not problem.batch.task.logged:
            return True
        if not problem.states:
            return False
        tries = problem.counted(problem.states).counts
        return bool(tries[tries >= cls.tuning.least_tries_in_logs].sum() >= tries.sum() / 2)

    def explorers(self, problem: Problem, states: States, optimistic: bool = True) -> TableFamily:
        """Policies across the frontier. Optimistic ones are each drawn to other untried actions."""
        tuning = self.tuning
        task = problem.batch.task
        room = max(1, MAX_ENTRIES // (tuning.explorers * len(states.cells)))
        cautious = self._planner(problem, states)
        cautious = replace(cautious, steps=min(cautious.steps, tuning.explorer_lookahead, room))
        count = tuning.explorer_multipliers * task.cost_count
        known = distinct(self.multipliers or cautious.multipliers(count, roughly=True), task)
        if not optimistic:
            plans = [cautious.plan(multiplier) for multiplier in known]
            return _family(problem, cautious, known, plans)

        rng = stream(problem.seed, "explorers")
        multipliers = known[np.resize(rng.permutation(len(known)), tuning.explorers)]
        optimist = replace(
            cautious,
            discounts=tuning.explorer_discount * cautious.discounts,
            choices=cautious.model.allowed,
            optimistic=True,
        )
        plans = []
        for multiplier in multipliers:
            draws = rng.exponential(size=cautious.model.counts.shape)
            pseudo_counts = tuning.pseudo_count_while_exploring * draws
            plans.append(replace(optimist, pseudo_counts=pseudo_counts).plan(multiplier))
        return _family(problem, cautious, multipliers, plans)

    def _states(self, problem: Problem) -> States:
        batch = problem.batch
        rng = stream(problem.seed, "cells")
        if problem.relabelled and not problem.states:
            raise TooManyStates("With risk.limit, table needs observations that repeat. Use auto.")
        if isinstance(self.cells, int) and not problem.relabelled:
            return grouped(batch, self.cells, self.tuning, rng)
        if problem.states:
            return problem.states
        if self.cells:
            return best_cells(batch, self.tuning, rng)
        if few := States.repeating(batch, FEW_STATES):
            return few
        raise TooManyStates(
            f"table needs observations that repeat, with up to {MAX_STATE_ACTIONS:,} pairs of a "
            f"state and an action, and these {len(batch):,} steps show too many. Use learner=auto, "
            "or group them with learner.cells=auto."
        )

    def _planner(self, problem: Problem, states: States) -> Planner:
        if problem.batch.task.logged:
            least_tries = self.tuning.least_tries_in_logs
            pseudo_count = self.tuning.pseudo_count_in_logs
        else:
            least_tries = 1
            pseudo_count = self.tuning.pseudo_count_in_simulator
        model = problem.counted(states)
        choices = model.well_tried(self.least_tries or least_tries)
        return Planner(model, steps_to_plan(problem), problem.discounts, pseudo_count, choices)


def _family(
    problem: Problem, planner: Planner, multipliers: Array, plans: list[TabularPolicy]
) -> TableFamily:
    """The plans as a family. One that does not reach the horizon keeps to its first step."""
    steps = problem.features.steps if planner.steps >= problem.features.steps else 1
    cells = planner.model.states
    return TableFamily(
        problem.batch.task,
        cells.centres,
        cells.spread,
        multipliers,
        np.array([plan.actions[:steps] for plan in plans]),
        np.array([plan.values[:steps] for plan in plans]),
        np.array([plan.advantages for plan in plans]),
    )

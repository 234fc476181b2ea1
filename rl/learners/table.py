"""`learner=table`: count a model, and plan in it exactly for each multiplier."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le, Len

from rl.errors import InputError
from rl.learners.base import Fit, Learner, Problem
from rl.learners.counting.counts import CountedModel
from rl.learners.counting.planning import IN_A_SIMULATOR, Plan, Planner
from rl.learners.counting.states import MAX_STATE_ACTIONS, States, most_predictive
from rl.learners.fitted.iteration import Heads, steps_to_plan
from rl.ops.seeds import stream
from rl.policy.families.table import TableFamily
from rl.types import Array, Count, NonNegative

# Made-up tries of each action. Both were set by hand on Gymnasium's grids and on icu-sepsis.
IN_LOGS, WHILE_EXPLORING = 0.2, 1.0
LEAST_TRIES_IN_LOGS = 10
EXPLORERS, EXPLORERS_MULTIPLIERS = 16, 8
HASTE = 0.98  # a further discount, so that an explorer makes for the nearest unknown at once
LOOKAHEAD = 150  # steps, beyond which that discount leaves an explorer little to see
FEW_STATES = 500  # so many are accepted even if most were seen only once
MAX_ENTRIES = 2**25  # settings times steps times states


class TooManyStates(InputError):
    pass


@dataclass(frozen=True)
class Table(Learner):
    name = "table"
    models_logging = True

    heads: Heads = 21  # the most multipliers to choose, where none are listed
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 201)] | None = None
    least_tries: Count | None = None  # an action with fewer is not chosen, if another has more
    # Observations that do not repeat are grouped into so many cells, or else refused.
    cells: Annotated[int, Ge(2), Le(4096)] | Literal["auto"] | None = None

    def fit(self, problem: Problem) -> Fit:
        planner = self._planner(problem, self._states(problem))
        count = len(planner.model.states)
        if not self.has_room(problem, count):
            raise TooManyStates(
                f"A table for {count:,} states and {planner.steps:,} steps would have over "
                f"{MAX_ENTRIES:,} entries. Lower env.horizon or learner.heads, or use learner=mftq."
            )
        multipliers = sorted(set(map(float, self.multipliers or planner.multipliers(self.heads))))
        plans = [planner.plan(multiplier) for multiplier in multipliers]
        chosen: dict[str, float | list[float]] = {
            "multipliers": multipliers,
            "states": float(count),
        }
        return Fit(_family(problem, planner, multipliers, plans), {}, chosen)

    def has_room(self, problem: Problem, states: int) -> bool:
        settings = len(self.multipliers or range(self.heads))
        return settings * steps_to_plan(problem) * states <= MAX_ENTRIES

    def explorers(self, problem: Problem, states: States, optimistic: bool = True) -> TableFamily:
        """Policies across the frontier. Optimistic ones are each drawn to other untried actions."""
        cautious, rng = self._planner(problem, states), stream(problem.seed, "explorers")
        room = max(1, MAX_ENTRIES // (EXPLORERS * len(states.cells)))
        cautious = replace(cautious, steps=min(cautious.steps, LOOKAHEAD, room))
        known = self.multipliers or cautious.multipliers(EXPLORERS_MULTIPLIERS)
        if not optimistic:
            return _family(problem, cautious, list(known), list(map(cautious.plan, known)))
        multipliers, model, plans = np.resize(rng.permutation(known), EXPLORERS), cautious.model, []
        hopeful = replace(cautious, choices=model.allowed, optimistic=True)
        for multiplier in multipliers:
            made_up = WHILE_EXPLORING * rng.exponential(size=model.counts.shape)
            own = replace(hopeful, made_up=made_up, discounts=HASTE * cautious.discounts)
            plans.append(own.plan(multiplier))
        return _family(problem, cautious, multipliers, plans)

    def _states(self, problem: Problem) -> States:
        batch, rng = problem.batch, stream(problem.seed, "cells")
        if isinstance(self.cells, int):
            return States.grouped(batch, self.cells, rng)
        if found := States.repeating(batch, 0 if self.cells else FEW_STATES):
            return found
        if self.cells:
            return most_predictive(batch, rng)
        raise TooManyStates(
            f"table needs observations that repeat, with up to {MAX_STATE_ACTIONS:,} pairs of a "
            f"state and an action, and these {len(batch):,} steps show too many. Use learner=auto, "
            "or group them with learner.cells=auto."
        )

    def _planner(self, problem: Problem, states: States) -> Planner:
        task, model = problem.batch.task, CountedModel.of(problem.batch, states)
        steps = steps_to_plan(problem)
        least = self.least_tries or (LEAST_TRIES_IN_LOGS if task.logged else 1)
        tried = model.counts >= model.counts.max(axis=1, keepdims=True).clip(max=least)
        discounts = np.array([problem.gamma, problem.gamma_c])
        return Planner(model, steps, discounts, IN_LOGS if task.logged else IN_A_SIMULATOR, tried)


def _family(
    problem: Problem, planner: Planner, multipliers: Array | list[float], plans: list[Plan]
) -> TableFamily:
    """A plan that does not reach the horizon keeps to its first step."""
    steps, cells = problem.features.steps, planner.model.states
    kept = steps if planner.steps >= steps else 1
    return TableFamily(
        problem.batch.task,
        cells.centres,
        cells.spread,
        np.array(multipliers),
        np.array([plan.actions[:kept] for plan in plans]),
        np.array([plan.values[:kept] for plan in plans]),
        np.array([plan.advantages for plan in plans]),
    )

"""`learner=table`: count a model, and plan in it exactly for each multiplier."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.errors import InputError
from rl.learners.base import Fit, Learner, Problem
from rl.learners.fitted.iteration import Heads, effective_horizon
from rl.learners.table.counts import CountedModel
from rl.learners.table.planning import Plan, Planner
from rl.ops.seeds import stream
from rl.policy.families.table import TableFamily
from rl.types import Array, Count, NonNegative

# Made-up tries of each action. All were set by hand on Gymnasium's grids and on icu-sepsis.
IN_A_SIMULATOR, IN_LOGS, WHILE_EXPLORING = 0.02, 0.2, 1.0
LEAST_TRIES_IN_LOGS = 10
EXPLORERS = 16
HASTE = 0.98  # a further discount, so that an explorer makes for the nearest unknown at once
MAX_ENTRIES = 2**27  # settings times steps times states


@dataclass(frozen=True)
class Table(Learner):
    models_logging = True

    heads: Heads = 21  # the most multipliers to choose, where none are listed
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 201)] | None = None
    least_tries: Count | None = None  # an action with fewer is not chosen, if another has more

    def fit(self, problem: Problem) -> Fit:
        planner = self._planner(problem)
        multipliers = sorted(set(self.multipliers or planner.multipliers(self.heads)))
        plans = [planner.plan(multiplier) for multiplier in multipliers]
        return Fit(_family(problem, planner, multipliers, plans), {}, {"multipliers": multipliers})

    def explorers(self, problem: Problem) -> TableFamily:
        """Optimistic policies across the frontier, each drawn to different untried actions."""
        cautious, rng = self._planner(problem), stream(problem.seed, "explorers")
        known = self.multipliers or cautious.multipliers(self.heads)
        multipliers, model, plans = np.resize(rng.permutation(known), EXPLORERS), cautious.model, []
        hopeful = replace(cautious, choices=model.allowed, optimistic=True)
        for multiplier in multipliers:
            made_up = WHILE_EXPLORING * rng.exponential(size=model.counts.shape)
            own = replace(hopeful, made_up=made_up, discounts=HASTE * cautious.discounts)
            plans.append(own.plan(multiplier))
        return _family(problem, cautious, multipliers, plans)

    def _planner(self, problem: Problem) -> Planner:
        task, model = problem.batch.task, CountedModel.of(problem.batch)
        steps = effective_horizon(problem) if task.continuing else problem.features.steps
        if (entries := max(self.heads, EXPLORERS) * steps * len(model.states)) > MAX_ENTRIES:
            raise InputError(
                f"A table for {len(model.states):,} states and {steps:,} steps would have "
                f"{entries:,} entries, and the limit is {MAX_ENTRIES:,}. Lower env.horizon, or use "
                "learner=mftq."
            )
        least = self.least_tries or (LEAST_TRIES_IN_LOGS if task.logged else 1)
        tried = model.counts >= model.counts.max(axis=1, keepdims=True).clip(max=least)
        discounts = np.array([problem.gamma, problem.gamma_c])
        return Planner(model, steps, discounts, IN_LOGS if task.logged else IN_A_SIMULATOR, tried)


def _family(
    problem: Problem, planner: Planner, multipliers: Array | list[float], plans: list[Plan]
) -> TableFamily:
    task = problem.batch.task
    actions = np.array([plan.actions[:1] if task.continuing else plan.actions for plan in plans])
    advantages = np.array([plan.advantages for plan in plans])
    return TableFamily(task, planner.model.states, np.array(multipliers), actions, advantages)

"""Fitting any learner under a limit on each episode.

    fit the policy of least cost, which plays once the limit is passed
    wrap the source, so that the total so far is observed and the cost is the derived one
    fit the learner in that, as in any other source

A learner of a batch gets the relabelled one of problem.py, and a learner that interacts gets the
simulator of simulators.py.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.wrappers import WrappedEnvironment
from rl.families.base import Family
from rl.families.limited import LimitedFamily
from rl.families.totals import Levels, check_never_negative, task_with_total
from rl.learners.base import BatchLearner, Fit, Learner
from rl.learners.contract import checked_fit
from rl.learners.declarations import Uses
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.limits.problem import LimitedProblem
from rl.learners.limits.simulators import BlindToTotal, LimitedSimulator, PenalisedSimulator
from rl.learners.online.base import OnlineLearner
from rl.learners.pooling import with_each_member
from rl.learners.problem import Problem
from rl.learners.regression import usual_multiplier
from rl.learners.source import Source, Wrap
from rl.learners.table import Table
from rl.models.features import fit_features
from rl.ops.seeds import derive
from rl.rollouts.players import at_random
from rl.types import Array

log = logging.getLogger(__name__)

# All were set by hand on the built-in tasks.
PROHIBITIVE = 300  # usual multipliers, under which a batch's learner spends the least
# The same for one that interacts. With no weight on the reward, its policy wastes so much that
# passing the limit looks ruinous, and every budget's policy becomes timid.
PROHIBITIVE_ONLINE = 15
SAFEST_WEIGHT_DECAY = 0.04
BATCH_SHARE = 0.4  # of the steps that `max_steps` allows
SAFEST_SHARE = 0.12  # of an interacting learner's steps
RANDOM_SHARE = 0.015  # of them too, to see which costs a step can have
RANDOM_STEPS = 4000  # at most


@dataclass(frozen=True, eq=False)
class LimitedSource(Source):
    """A source of `task_with_total`, made from a `plain` one."""

    plain: Source = field(kw_only=True)
    levels: Levels = field(kw_only=True)
    safest: Family = field(kw_only=True)

    @classmethod
    def of(cls, plain: Source, levels: Levels, safest: Family) -> "LimitedSource":
        wrap = partial(LimitedSimulator, levels, safest)
        simulator = plain.simulator and WrappedEnvironment(plain.simulator, wrap)
        return cls(
            simulator,
            plain.transitions,
            plain.explore,
            offline=plain.offline,
            is_wrapped=True,
            usage=plain.usage,
            plain=plain,
            levels=levels,
            safest=safest,
        )

    @cached_property
    def task(self) -> Task:
        return task_with_total(self.plain.task, self.levels.risk)

    def batch(self, goal: Goal) -> Transitions:
        return self.problem(goal).batch

    def wrapped(self, wrap: Wrap) -> Source:
        """Relabelling knows nothing of a further wrapper, so a batch is then explored in that."""
        plain = replace(self.plain, simulator=self.simulator)
        return plain.wrapped(wrap)

    def _new_problem(self, goal: Goal) -> Problem:
        return LimitedProblem.of(self.plain.problem(goal), self.levels, self.safest)


def fit_under_limit(learner: Learner, source: Source, goal: Goal, risk: Risk) -> Fit:
    """The learner's fit, whose policies track each episode's total cost."""
    task = source.task
    if Uses.BATCH in learner.uses and not task.actions.continuous:
        # A learner that may also play the simulator needs some of the steps for that.
        share = BATCH_SHARE if Uses.SIMULATOR in learner.uses else 1
        step_costs = source.batch(replace(goal, share=share * goal.share)).cost
        check_never_negative(step_costs)
        safest_learner = _safest_from_batch(learner, source.problem(goal))
        safest = safest_learner.fit(source, goal.for_part("safest")).family
    else:
        learner, safest, step_costs = _prepare_to_interact(learner, source, goal)

    levels = Levels.of(risk, step_costs)
    limited = LimitedSource.of(source, levels, safest)
    incumbent = goal.incumbent and BlindToTotal(limited.task, goal.incumbent)
    fit = checked_fit(learner, limited, replace(goal, incumbent=incumbent))
    prices = _prices_for_a_cap(task, risk)

    def tracking_total(within: Family) -> Family:
        return LimitedFamily(task.under(risk), within, safest, levels.totals, prices)

    return fit._replace(family=with_each_member(fit.family, tracking_total))


def _safest_from_batch(learner: Learner, problem: Problem) -> BatchLearner:
    """A learner of only the policy of least cost."""
    multipliers = (PROHIBITIVE * usual_multiplier(problem).item(),)
    if isinstance(learner, Table):
        return replace(learner, multipliers=multipliers)
    if problem.states and Table.is_trusted(problem):
        table = Table(multipliers=multipliers)
        if table.has_room(problem, len(problem.states.cells)):
            return table
    updates = getattr(learner.with_q_values(), "updates", Mftq.updates)
    return Mftq(
        updates=max(1, updates // 2), weight_decay=SAFEST_WEIGHT_DECAY, multipliers=multipliers
    )


def _prepare_to_interact(
    learner: Learner, source: Source, goal: Goal
) -> tuple[Learner, Family, Array]:
    """The learner with the steps that are left, the safest policy, and the costs of some steps."""
    task = source.task
    horizon = task.horizon or RANDOM_STEPS
    random_episodes = max(1, RANDOM_STEPS // horizon)
    safest_learner = learner
    if isinstance(learner, OnlineLearner):  # all three parts come out of its steps
        learner = learner.sized(task, goal)
        random_episodes = int(np.clip(RANDOM_SHARE * learner.steps / horizon, 1, random_episodes))
        least_steps = learner.least_steps(horizon) if goal.max_steps else 2
        safest_learner = brief = learner.briefly(SAFEST_SHARE, least_steps)
        spent = random_episodes * horizon + brief.workload(task, goal, horizon).steps
        learner = replace(learner, steps=max(brief.steps, learner.steps - int(spent)))

    seed = derive(goal.seed, "step costs")
    random_play = source.play(at_random(task.actions), random_episodes, seed)
    check_never_negative(random_play.cost)
    safest_goal = replace(goal.for_part("safest"), budgets=(), incumbent=None)
    usual = usual_multiplier(Problem(random_play, fit_features(random_play), seed)).item()
    penalised = source.wrapped(partial(PenalisedSimulator, PROHIBITIVE_ONLINE * usual))
    safest = checked_fit(safest_learner, penalised, safest_goal).family
    # Random actions may never show the small costs that a trained policy has.
    step_costs = np.array(task.prices) if task.prices else random_play.cost
    return learner, safest, step_costs


def _prices_for_a_cap(task: Task, risk: Risk) -> Array:
    """The task's prices, or none if they cannot make the limit certain."""
    cheapest = min(task.prices, default=0)
    if cheapest and cheapest * (task.horizon or np.inf) > risk.threshold:
        log.warning("warning: even the cheapest actions can pass risk.limit, so it is no cap.")
        return np.zeros(0)
    return np.array(task.prices, float)

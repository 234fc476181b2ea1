"""What a run does around any learner's fit."""

from dataclasses import replace

from rl.data.risk import Risk
from rl.families.base import Family
from rl.families.known_costs import takes_cheapest
from rl.families.pool import PooledFamily
from rl.learners.base import Fit, Learner
from rl.learners.constant import cheapest_constant
from rl.learners.contract import checked_fit
from rl.learners.declarations import Takes
from rl.learners.goal import Goal
from rl.learners.limits.fitting import fit_under_limit
from rl.learners.source import Source
from rl.logs.splitting import less_those_set_aside


def fit_for_run(learner: Learner, source: Source, goal: Goal, risk: Risk) -> Fit:
    """The learner's fit under any limit on each episode, with a cheapest end where one is known."""
    source.usage.goal = goal
    if learner.is_incumbent:  # it acts as it is, whatever an episode has cost
        return learner.fit(replace(source, risk=risk), goal)
    logs = source.transitions
    if logs is not None:
        learner.check_takes(logs.task)
        if learner.lists_candidates and source.estimate and not logs.task.has_one_choice:
            source = replace(source, transitions=less_those_set_aside(logs))
    has_single_rows = logs is not None and logs.task.logged and logs.task.one_step
    has_totals = not (has_single_rows or learner.lacks(Takes.SEVERAL_STEPS))
    if risk.limit is not None and has_totals:
        return fit_under_limit(learner, source, goal, risk)

    source = replace(source, risk=risk)
    fit = checked_fit(learner, source, goal)
    if has_single_rows and source.task.prices and not _has_cheapest_setting(fit.family):
        cheapest = cheapest_constant(source.batch(goal))
        name = learner.name or type(learner).__name__.lower()
        return fit._replace(family=PooledFamily.of({name: fit.family, "cheapest": cheapest}))
    return fit


def _has_cheapest_setting(family: Family) -> bool:
    return any(takes_cheapest(family, setting) for setting in range(len(family.knobs)))

"""Train one learner, on a batch of transitions or in the simulator."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.risk import Risk
from rl.data.summaries import Collected, Fitted
from rl.data.transitions import Transitions
from rl.envs.base import Environment
from rl.learners.base import Fit, Learner, Problem, resolved
from rl.learners.fitted.iteration import FittedQ
from rl.learners.fitted.support import cautious, fit_support
from rl.learners.limits import LimitedProblem, safest_learner
from rl.learners.online.base import OnlineLearner, OnlineProblem, Point
from rl.learners.online.saved import SavedRun
from rl.learners.online.training import train
from rl.learners.table import TooManyStates
from rl.learners.transfer.fine_tuning import fine_tune
from rl.learners.transfer.selection import SourceLibrary, choice_points
from rl.learners.uplift.learner import Uplift
from rl.logs.settings import Offline
from rl.nets.autoencoder import Autoencoder
from rl.nets.features import Features, clock_steps, fit_features
from rl.nets.support import Support
from rl.ops.seeds import derive
from rl.policy.checks import check_horizon, seed_warnings
from rl.policy.families.base import Family
from rl.policy.families.pool import PooledFamily
from rl.policy.families.q_values import with_q_values
from rl.policy.totals import under_limit
from rl.steps.context import Context
from rl.types import Array

Columns = dict[str, Array]


@dataclass(frozen=True)
class Trained:
    family: Family
    summary: Fitted
    curves: Columns  # the loss at each iteration
    selection: Columns  # in transfer, each choice of a source

    @classmethod
    def of(cls, fit: Fit, selection: Columns) -> "Trained":
        return cls(fit.family, Fitted(dict(fit.chosen)), dict(fit.curves), selection)


@dataclass(frozen=True)
class Experience:
    """What an online learner leaves beside its policy."""

    batch: Transitions  # the latest transitions
    collected: Collected
    progress: Columns  # the learning curve
    saved: SavedRun  # from which another run can train on


def fit(
    learner: Learner,
    batch: Transitions,
    offline: Offline,
    context: Context,
    autoencoder: Autoencoder | None = None,
    sources: SourceLibrary | None = None,
    risk: Risk | None = None,
) -> Trained:
    """With an `autoencoder`, the learner sees its code in place of the observation."""
    features = (
        Features(autoencoder.scaler, clock_steps(batch), autoencoder.encoder)
        if autoencoder
        else fit_features(batch)
    )
    seed, device = derive(context.seed, "fit"), resolved(context.device)
    problem = Problem(
        batch, features, seed, context.gamma, context.gamma_c, device, context.checkpoints
    )
    if sources:
        assert isinstance(learner, FittedQ)
        counts = choice_points(len(batch))
        errors = [sources.errors(batch.take(np.s_[:n]), context.gamma) for n in counts]
        tuned = fine_tune(
            learner, problem, sources.families[sources.choice(errors[-1])], sources.episodes
        )
        return Trained.of(tuned, sources.table(list(zip(counts, errors, strict=True))))
    if risk and risk.limit is not None:
        problem = _under_limit(learner, problem, offline, risk)
    fitted = partial(_fitted, problem, cache(partial(_within_support, problem, offline)))
    wrapped = problem.wrapped if isinstance(problem, LimitedProblem) else lambda family: family
    if autoencoder or not (rivals := learner.rivals(problem)):
        found = fitted(learner)
        return Trained.of(found._replace(family=wrapped(found.family)), {})
    fits = {}
    for rival in rivals:
        with suppress(TooManyStates):
            found = fitted(rival)
            fits[rival.name] = found._replace(family=wrapped(found.family))
    return Trained.of(_pooled(fits), {})


def _under_limit(learner: Learner, problem: Problem, offline: Offline, risk: Risk) -> Problem:
    batch = problem.batch
    if isinstance((learner.rivals(problem) or [learner])[0], Uplift):  # no step has a total yet
        return replace(problem, batch=under_limit(batch.task.under(risk), batch))
    unsaved = replace(problem, checkpoints=Checkpoints())  # their names are the main fit's
    within_support = partial(_within_support, unsaved, offline)
    safest = _fitted(unsaved, within_support, safest_learner(learner, problem)).family
    return LimitedProblem.of(problem, risk, safest)


def _fitted(
    problem: Problem, within_support: Callable[[], tuple[Support, Problem]], learner: Learner
) -> Fit:
    if not problem.batch.task.logged or learner.models_logging:
        return learner.fit(problem)
    support, problem = within_support()
    found = learner.fit(problem)
    if family := with_q_values(found.family):
        found = found._replace(family=replace(family, support=support))
    return found


def _within_support(problem: Problem, offline: Offline) -> tuple[Support, Problem]:
    support = fit_support(problem, offline.support)
    return support, cautious(problem, support, offline.caution)


def _pooled(fits: dict[str, Fit]) -> Fit:
    members = {name: each.family for name, each in fits.items() if len(each.family.knobs)}
    chosen = {
        f"{name}.{key}": value for name, each in fits.items() for key, value in each.chosen.items()
    }
    curves = next((each.curves for each in fits.values() if each.curves), {})
    return Fit(PooledFamily(next(iter(members.values())).task, members), curves, chosen)


def fit_online(
    learner: OnlineLearner,
    env: Environment,
    context: Context,
    sources: SourceLibrary | None = None,
    watcher: Callable[[list[Point]], None] | None = None,
) -> tuple[Trained, Experience]:
    """For a learner with one multiplier. `watcher` sees the learning curve whenever it grows."""
    start = learner.starting_point()
    problem = OnlineProblem(
        env,
        derive(context.seed, "fit"),
        context.gamma,
        context.gamma_c,
        resolved(context.device),
        context.checkpoints,
        sources,
        start.parameters if start else None,
        watcher,
    )
    with closing(problem):
        warnings = seed_warnings(problem.eval_simulator)
        found, batch, progress, selections, parameters, steps = train(learner, problem)
    if batch.episodes > 1:  # the end of training may have cut the last one
        check_horizon(batch.take(batch.episode < batch.episodes - 1))
    collected = replace(Collected.of(batch, warnings), steps=steps)
    saved = SavedRun(learner.identity(), batch.task, parameters)
    trained = Trained.of(found, sources.table(selections) if sources else {})
    return trained, Experience(batch, collected, progress, saved)

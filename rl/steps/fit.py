"""Train one learner, on a batch of transitions or in the simulator."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from rl.data.summaries import Collected, Fitted
from rl.data.transitions import Transitions
from rl.envs.base import Environment
from rl.learners.base import Fit, Learner, Problem, resolved
from rl.learners.fitted.iteration import FittedQ
from rl.learners.fitted.support import cautious, fit_support
from rl.learners.online.base import OnlineLearner, OnlineProblem, Point
from rl.learners.online.saved import SavedRun
from rl.learners.online.training import train
from rl.learners.transfer.fine_tuning import fine_tune
from rl.learners.transfer.selection import SourceLibrary, choice_points
from rl.logs.settings import Offline
from rl.nets.autoencoder import Autoencoder
from rl.nets.features import Features, clock_steps, fit_features
from rl.ops.seeds import derive
from rl.policy.checks import check_horizon, seed_warnings
from rl.policy.families.base import Family
from rl.policy.families.q_values import with_q_values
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
) -> Trained:
    """With an `autoencoder`, the learner sees its code in place of the observation."""
    learner = learner if sources or autoencoder else learner.for_task(batch.task)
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
    if not batch.task.logged or learner.models_logging:
        return Trained.of(learner.fit(problem), {})
    support = fit_support(problem, offline.support)
    found = learner.fit(cautious(problem, support, offline.caution))
    if family := with_q_values(found.family):
        found = found._replace(family=replace(family, support=support))
    return Trained.of(found, {})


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
        found, batch, progress, selections, parameters = train(learner, problem)
    if batch.episodes > 1:  # the end of training may have cut the last one
        check_horizon(batch.take(batch.episode < batch.episodes - 1))
    saved = SavedRun(learner.identity(), batch.task, parameters)
    trained = Trained.of(found, sources.table(selections) if sources else {})
    return trained, Experience(batch, Collected.of(batch, warnings), progress, saved)

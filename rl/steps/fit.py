"""Train one learner, on a batch of transitions or in the simulator."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.summaries import Collected, Fitted
from rl.data.transitions import Transitions
from rl.envs.base import Environment
from rl.errors import InputError
from rl.evidence.simulator.allowances import steps_to_learn
from rl.families.base import Family
from rl.families.known_costs import takes_cheapest
from rl.families.pool import PooledFamily
from rl.families.q_values import with_q_values
from rl.families.rules.family import RuleFamily
from rl.families.totals import reads_total
from rl.lab.transfer.fine_tuning import fine_tune
from rl.lab.transfer.selection import SourceLibrary, choice_points
from rl.learners.base import BatchLearner, Fit
from rl.learners.constant import cheapest_constant
from rl.learners.declarations import in_words, needs_of
from rl.learners.limits import limited
from rl.learners.online.agent import OnlineProblem, Point
from rl.learners.online.base import OnlineLearner
from rl.learners.online.training import train
from rl.learners.problem import Problem, resolved
from rl.learners.saved import SavedRun
from rl.learners.support import cautious, fit_support
from rl.learners.table import TooManyStates
from rl.logs.settings import Offline
from rl.models.autoencoder import Autoencoder
from rl.models.features import fit_features
from rl.models.support import Support
from rl.models.tabular.models import LogModels
from rl.ops.seeds import derive
from rl.rollouts.checks import check_horizon, seed_warnings
from rl.types import Columns


@dataclass(frozen=True)
class Trained:
    family: Family
    summary: Fitted
    curves: Columns  # the loss at each iteration
    selection: Columns  # in transfer, each choice of a source

    @classmethod
    def of(cls, fit: Fit, selection: Columns, unread: tuple[str, ...] = ()) -> "Trained":
        return cls(fit.family, Fitted(dict(fit.chosen), unread), dict(fit.curves), selection)


@dataclass(frozen=True)
class Experience:
    """What an online learner leaves beside its policy."""

    batch: Transitions  # the latest transitions
    collected: Collected
    progress: Columns  # the learning curve
    saved: SavedRun  # from which another run can train on


def fit(
    learner: BatchLearner,
    batch: Transitions,
    offline: Offline,
    context: Context,
    autoencoder: Autoencoder | None = None,
    sources: SourceLibrary | None = None,
    risk: Risk | None = None,
    models: LogModels | None = None,
) -> Trained:
    """The fit to a batch. With an `autoencoder`, the learner sees its code for the observation."""
    if missing := learner.lacks(needs_of(batch.task)):  # logs too large to check beforehand
        raise InputError(f"This learner does not take {in_words(missing)}. Use learner=auto.")
    if batch.weight is not None and not learner.takes_weights:
        batch = batch.representative(len(batch))
    features = fit_features(batch)
    if autoencoder:
        features = replace(features, scaler=autoencoder.scaler, encoder=autoencoder.encoder)
    seed, device = derive(context.seed, "fit"), resolved(context.device)
    given = seed, *context.discounts, device, context.checkpoints
    problem = Problem(batch, features, *given, models=models)
    if sources:
        counts = choice_points(len(batch))
        errors = [sources.errors(batch.take(np.s_[:n]), context.gamma) for n in counts]
        source = sources.families[sources.choice(errors[-1])]
        choices = zip(counts, errors, strict=True)
        tuned = fine_tune(learner, problem, source, sources.episodes)
        unread = learner.unread([learner.with_q_values()])
        return Trained.of(tuned, sources.table(list(choices)), tuple(unread))

    problem = limited(
        problem, risk or Risk(), learner, lambda own, one: _fitter(own, offline)(one).family
    )
    members, fitted, fits = learner.members(problem), _fitter(problem, offline), {}
    for member in members:
        with suppress(*[TooManyStates] * (len(members) > 1)):
            fits[member.name or type(member).__name__.lower()] = fitted(member)
    if _lacks_a_certain_end(fits):
        fits["cheapest"] = cheapest_constant(problem.batch)
    unread = learner.unread(members)
    if all(member.models_logging for member in members):
        unread += "offline.support", "offline.caution"
    alone = members == [learner] and len(fits) == 1
    return Trained.of(next(iter(fits.values())) if alone else _pooled(fits), {}, tuple(unread))


def _fitter(problem: Problem, offline: Offline) -> Callable[[BatchLearner], Fit]:
    """A function that fits learners, and keeps them to what any logs have tried."""
    within_support = cache(partial(_within_support, problem, offline))

    def fitted(learner: BatchLearner) -> Fit:
        restricted = problem.batch.task.logged and not learner.models_logging
        support, own = within_support() if restricted else (None, problem)
        found = learner.fit_batch(own)
        if support and (family := with_q_values(found.family)):
            found = found._replace(family=replace(family, support=support))
        return found._replace(family=problem.wrapped(found.family))

    return fitted


def _lacks_a_certain_end(fits: dict[str, Fit]) -> bool:
    """Whether one-step logs have prices, and yet no setting is known to spend the least."""
    families = [each.family for each in fits.values()]
    known = (takes_cheapest(f, k) or reads_total(f) for f in families for k in range(len(f.knobs)))
    task = families[0].task
    return task.logged and task.one_step and bool(task.prices) and not any(known)


def _within_support(problem: Problem, offline: Offline) -> tuple[Support, Problem]:
    support = fit_support(problem, offline.support)
    return support, cautious(problem, support, offline.caution)


def _pooled(fits: dict[str, Fit]) -> Fit:
    members = {name: each.family for name, each in fits.items() if len(each.family.knobs)}
    chosen = {
        f"{name}.{key}": value for name, each in fits.items() for key, value in each.chosen.items()
    }
    curves = next((each.curves for each in fits.values() if each.curves), {})
    return Fit(PooledFamily.of(members), curves, chosen)


def fit_online(
    learner: OnlineLearner,
    env: Environment,
    context: Context,
    sources: SourceLibrary | None = None,
    watcher: Callable[[list[Point]], None] | None = None,
    risk: Risk | None = None,
    budgets: Sequence[Costs] = (),
    rule: RuleFamily | None = None,
) -> tuple[Trained, Experience]:
    """The fit of a learner with one multiplier. `watcher` sees the curve whenever it grows."""
    start = learner.starting_point()
    given = derive(context.seed, "fit"), *context.discounts, resolved(context.device)
    known = sources, start.parameters if start else None
    problem = OnlineProblem(
        env, *given, context.checkpoints, *known, watcher, risk or Risk(), budgets, rule
    )
    with closing(problem):
        warnings = seed_warnings(problem.eval_simulator)
        task = problem.eval_simulator.task
        learner = learner.sized(task, steps_to_learn(context.max_steps, task, bool(rule)))
        found, batch, progress, selections, parameters, steps, played = train(learner, problem)
    if batch.episodes > 1:  # the end of training may have cut the last one
        check_horizon(batch.take(batch.episode < batch.episodes - 1))
    collected = replace(Collected.of(batch, warnings), steps=steps)
    if played:
        collected = replace(collected, episodes=played[0], transitions=played[1])
    saved = SavedRun(learner.identity(), batch.task, parameters)
    trained = Trained.of(found, sources.table(selections) if sources else {})
    return trained, Experience(batch, collected, progress, saved)

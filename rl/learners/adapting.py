"""Starting a fitted learner from another task's family."""

from dataclasses import replace
from math import ceil

from rl.learners.base import Fit, Problem
from rl.learners.fitted import Fitted, NextValues, curve_table, iterate
from rl.learners.regularisation import Regularisation, outcome_decay_for

WEIGHT_DECAY = 0.1


def adapted(name: str, settings: Fitted, problem: Problem, valuations: list[NextValues]) -> Fit:
    """Each of the source's networks, trained on with the source's own knobs and features.

    The less data the target has beside the source, the less it may move them: a full fit on a few
    episodes would forget the source, and overfit just as a fit from scratch does.
    """
    assert problem.source
    family, source_episodes = problem.source
    share = min(1, problem.batch.episodes / source_episodes)
    gentle = replace(
        settings,
        learning_rate=settings.learning_rate * share**1.5,
        updates=ceil(settings.updates * share),
    )
    problem = replace(problem, features=family.features)
    remedy = (
        Regularisation(WEIGHT_DECAY, outcome_decay_for(settings, problem))
        if settings.weight_decay is None
        else Regularisation(settings.weight_decay)
    )
    problem, fits = remedy.applied(problem, settings), {}
    for k, (q, valuation) in enumerate(zip(family.q_functions, valuations, strict=True)):
        own = name if len(valuations) == 1 else f"{name} {k + 1} of {len(valuations)}"
        fits[own] = iterate(own, gentle, problem, q.heads, valuation, remedy.weight_decay, q)
    networks = tuple(fit.q for fit in fits.values())
    chosen = remedy.chosen() | {
        "learning_rate": gentle.learning_rate,
        "updates": float(gentle.updates),
    }
    family = replace(family, task=problem.batch.task, q_functions=networks)
    return Fit(family, curve_table(fits), chosen)

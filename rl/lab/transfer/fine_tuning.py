"""Starting a fitted learner from the networks that it learned on another task."""

from dataclasses import replace
from math import ceil
from typing import cast

from rl.families.q_values import ValueFamily
from rl.learners.base import Fit, Learner
from rl.learners.fitted.iteration import FittedQ, iterate_each
from rl.learners.fitted.regularisation import Regularisation, outcome_decay_for
from rl.learners.problem import Problem

WEIGHT_DECAY = 0.1  # the pilot fit's, since a target has too few episodes to choose one
RATE_EXPONENT = 1.5  # set by hand on variants of slot filling


def fine_tune(learner: Learner, problem: Problem, family: ValueFamily, source_episodes: int) -> Fit:
    """Each of the source's networks, trained on with the source's own knobs and features.

    The less data the target has beside the source, the less it may move them: a full fit on a few
    episodes would forget the source, and overfit just as a fit from scratch does.
    """
    settings = cast(FittedQ, learner)  # only those declare that they transfer from a batch
    share = min(1, problem.batch.episodes / source_episodes)
    gentle = replace(
        settings,
        learning_rate=settings.learning_rate * share**RATE_EXPONENT,
        updates=ceil(settings.updates * share),
    )
    problem = replace(problem, features=family.features)
    regularisation = (
        Regularisation(WEIGHT_DECAY, outcome_decay_for(settings, problem))
        if settings.weight_decay is None
        else Regularisation(settings.weight_decay)
    )
    problem, starts = regularisation.applied(problem, settings), family.q_functions
    backups, decay = settings.backups(family, problem), regularisation.weight_decay
    networks, curves = iterate_each(gentle, problem, backups, starts[0].heads, decay, starts)
    chosen = regularisation.chosen() | {
        "learning_rate": gentle.learning_rate,
        "updates": float(gentle.updates),
    }
    family = replace(family, task=problem.batch.task, q_functions=networks)
    return Fit(family, curves, chosen)

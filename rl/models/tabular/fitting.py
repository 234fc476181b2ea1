"""Fitting all the models of one-step logs. Importing this imports scikit-learn, which is slow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions, concatenate
from rl.models.tabular import outcomes
from rl.models.tabular.ensemble import Ensemble
from rl.models.tabular.folds import Rows
from rl.models.tabular.models import MAX_PREDICTIONS, SUPPORT, LogModels, OutcomeModels, OutOfFold
from rl.models.tabular.propensities import fit_logging_policy
from rl.types import Array

LEAST_ROWS = 10  # an action with fewer is never chosen for its reward
LEAST_OVERLAP = 0.05  # of the rows. With less, a policy can only do as the logs did.


class CrossFitted(NamedTuple):
    """The models, and what they predict for each row from the folds that left that row out."""

    models: OutcomeModels
    outcomes: Array
    probabilities: Array
    scores: Array | None = None  # unbiased stand-ins for the outcomes, if they were asked for


def fit_for_logs(training: Transitions, held_out: Transitions) -> LogModels:
    """The models of the training rows, and those of all rows."""
    judge, dial = fit_for_a_policy(training)
    whole = concatenate([training, held_out])
    judge_of_all, plan = fit_for_a_policy(whole, earlier=(judge, dial))
    cautious = plan.models.cautious(plan.outcomes, plan.probabilities, whole.task.is_priced)
    predictions = judge_of_all.outcomes, judge_of_all.probabilities, cautious
    unseen = OutOfFold(*(each.astype(np.float32) for each in predictions))
    return LogModels(judge.models, dial.models, plan.models, unseen)


def fit_for_a_policy(
    batch: Transitions,
    trees: bool = True,
    support: float = SUPPORT,
    earlier: tuple[CrossFitted | None, CrossFitted | None] = (None, None),
) -> tuple[CrossFitted, CrossFitted]:
    """The models that see every column, and those that see only what a policy may."""
    first = fit_models(
        batch.adjusted(), trees, support, earlier[0], scored=batch.adjustment is not None
    )
    if batch.adjustment is None:
        return first, first
    return first, fit_models(batch, trees, support, earlier[1], adjusted=first)


def fit_models(
    batch: Transitions,
    trees: bool = True,
    support: float = SUPPORT,
    earlier: CrossFitted | None = None,
    adjusted: CrossFitted | None = None,
    scored: bool = False,
) -> CrossFitted:
    """Models of the first rows of a batch, whose order must be random.

    An `earlier` fit to fewer of its rows lends its encoding and its model of the logging policy.
    With an `adjusted` fit, which saw more columns, these models learn from that one's scores.
    """
    task = batch.task
    batch = batch.take(np.s_[: MAX_PREDICTIONS // len(task.actions)])
    rows = Rows.of(batch, earlier and earlier.models.encoding)
    if earlier:
        logging, later = earlier.models.logging, rows.take(np.s_[len(earlier.probabilities) :])
        probabilities = np.vstack([earlier.probabilities, logging.probabilities(later.inputs)])
    else:
        logging, probabilities = fit_logging_policy(rows, batch, support)
    propensity = batch.propensity if logging.as_stated else rows.of_action(probabilities)
    assert propensity is not None
    signals = batch.signals.astype(float)

    def fitted(signal: int) -> tuple[Ensemble, Array]:
        if signal and (task.is_priced or task.is_free):
            return outcomes.of_prices(
                rows, np.atleast_2d(task.prices_in(batch.observation)).mean(0)
            )
        if not signal and batch.outcomes is not None:
            limits = np.tile([[batch.outcomes.min()], [batch.outcomes.max()]], rows.actions)
            return outcomes.fit_known(rows, batch.outcomes, limits, trees)
        if signal and batch.outcome_costs is not None:
            return outcomes.fit_known_costs(rows, batch.outcome_costs, trees)
        if adjusted and adjusted.scores is not None:
            limits = (adjusted.models.rewards, *adjusted.models.costs)[signal].limits
            return outcomes.fit_known(rows, adjusted.scores[..., signal], limits, trees)
        if signal:
            return outcomes.fit_costs(rows, signals[:, signal], trees)
        return outcomes.fit_rewards(rows, signals[:, 0], probabilities, propensity, trees)

    (rewards, *costs), each = zip(*map(fitted, range(signals.shape[1])), strict=True)
    tried = rows.counts >= min(LEAST_ROWS, rows.counts.max())
    models = OutcomeModels(rows.encoding, rewards, tuple(costs), logging, tried)
    if not (task.is_dose or task.is_free):
        models = replace(models, default=_default_action(models, np.dstack(each), probabilities))
    pairs = zip(each, signals.T, strict=True) if scored else ()
    scores = [outcomes.doubly_robust(rows, *pair, propensity) for pair in pairs]
    return CrossFitted(
        models, np.dstack(each), probabilities, np.dstack(scores) if scored else None
    )


def _default_action(models: OutcomeModels, predicted: Array, probabilities: Array) -> int | None:
    """The one cheapest action, if its cost is known and the logs compare actions on some rows."""
    costs = predicted[..., 1:].mean(axis=0)
    (cheapest,) = np.nonzero((costs == costs.min(axis=0)).all(axis=1) & models.tried)
    if len(cheapest) != 1 or any(np.ptp(each.limits[:, cheapest]) for each in models.costs):
        return None
    overlap = np.mean(models.supported(probabilities).sum(axis=1) > 1)
    return int(cheapest[0]) if overlap >= LEAST_OVERLAP else None

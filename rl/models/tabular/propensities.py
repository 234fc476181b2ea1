"""A model of the logging policy, and a check of the probabilities that the logs state."""

from functools import partial

import numpy as np

from rl.data.transitions import Transitions
from rl.models.tabular import boosting, linear
from rl.models.tabular.ensemble import Ensemble, Model
from rl.models.tabular.exclusions import with_exclusions
from rl.models.tabular.folds import Candidate, Fold, Rows
from rl.models.tabular.models import LoggingPolicy
from rl.ops.clusters import Sampling, error_of_sum
from rl.types import Array

MAX_TREE_ACTIONS, LEAST_TREE_ROWS, MAX_ROWS = 12, 300, 100_000
SURE = 4.0  # standard errors, by which a check must fail
TOLERANCE = 0.02  # for probabilities that were rounded


def fit_logging_policy(
    rows: Rows, batch: Transitions, support: float
) -> tuple[LoggingPolicy, Array]:
    """The model, and its out-of-fold probabilities of every action."""
    task, stated = batch.task, batch.propensity
    shares = (rows.shares * len(rows) + 0.5) / (len(rows) + 0.5 * rows.actions)
    even = Model.constant(np.log(shares), "softmax")
    candidates = [Candidate([even], np.broadcast_to(shares, (len(rows), rows.actions)))]
    if batch.outcomes is None:  # or else no action was logged
        candidates.append(rows.cross_fitted(lambda fold: linear.action_model(rows.take(fold.seen))))
        common = np.count_nonzero(rows.counts > 2) > 1 and len(rows.tree_columns) > 0
        if rows.actions <= MAX_TREE_ACTIONS and len(rows) >= LEAST_TREE_ROWS and common:
            candidates.append(rows.continued(candidates[1], partial(_with_trees, rows)))
            excluding = rows.continued(candidates[1], partial(with_exclusions, rows, support))
            if any(len(model.forest.leaf) for model in excluding.models):
                candidates.append(rows.continued(excluding, partial(_with_trees, rows)))
    weight = rows.weights
    likelihoods = np.column_stack([rows.of_action(each.out_of_fold) for each in candidates]) + 1e-12
    weights = _mixture_weights(likelihoods, weight)
    gains = weight * np.log(likelihoods @ weights / likelihoods[:, 0])
    targeted = gains.sum() > SURE * error_of_sum(gains, rows.unit) + 1e-6 * len(gains)
    # A model that is no better than the shares only adds noise, and the shares bar no action.
    if gains.sum() < 1 or (task.propensities and not targeted):
        weights = np.eye(len(weights))[0]
    used = np.flatnonzero(weights)
    limits = np.array([np.zeros(rows.actions), np.ones(rows.actions)])
    models = tuple(Model.mean_of(candidates[i].models) for i in used)
    ensemble = Ensemble(models, np.column_stack([weights[used]] * 2), shares, limits)
    probabilities = ensemble.blended([candidates[i].out_of_fold for i in used])
    if task.propensities == "logged":
        assert stated is not None
        possible = (stated < 1)[:, None] | (rows.action[:, None] == np.arange(rows.actions))
        holds = _weights_balance(rows, 1 / stated, possible & (probabilities >= support * shares))
    elif stated is not None and batch.is_stratified:
        holds = weight @ np.log(likelihoods @ weights / stated) <= 0
    else:
        holds = task.propensities == "randomised" and not targeted
    return LoggingPolicy(ensemble, support, bool(holds)), probabilities


def _with_trees(rows: Rows, start: Model, fold: Fold) -> Model:
    return boosting.action_model(rows, start, Fold(*(each[:MAX_ROWS] for each in fold)))


def _mixture_weights(likelihoods: Array, weight: Array) -> Array:
    """Those of greatest likelihood, by expectation-maximisation. Slight ones become 0."""
    likelihoods, weights = likelihoods[:MAX_ROWS], np.ones(likelihoods.shape[1])
    weight = weight[:MAX_ROWS] / weight[:MAX_ROWS].sum()
    for _ in range(200):
        weights *= likelihoods.T @ (weight / (likelihoods @ weights))
    weights[weights < 0.05] = 0
    return weights / weights.sum()


def _weights_balance(rows: Rows, weight: Array, supported: Array) -> bool:
    """Whether each action's weights add up to the rows where it is tried, as true ones do."""
    for action, where in enumerate(supported.T):
        if where.any():
            sample = Sampling(rows.unit, rows.weight).take(where)
            own = (weight * (rows.action == action))[where]
            # One more row of the greatest weight could easily have been drawn.
            error = np.hypot(sample.error(own), weight.max() / sample.independent(len(own)))
            if abs(sample.mean(own) - 1) > SURE * error + TOLERANCE:
                return False
    return True

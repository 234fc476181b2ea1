"""A model of the logging policy, and a check of the probabilities that the logs state."""

import numpy as np

from rl.data.transitions import Transitions
from rl.nets.tabular import boosting, linear
from rl.nets.tabular.ensemble import Ensemble, Model
from rl.nets.tabular.folds import Candidate, Rows
from rl.nets.tabular.models import LoggingPolicy
from rl.ops.clusters import error_of_sum
from rl.types import Array

MAX_TREE_ACTIONS, LEAST_TREE_ROWS, MAX_ROWS = 12, 300, 100_000
SURE = 4.0  # standard errors, by which a check must fail
TOLERANCE = 0.02  # for probabilities that were rounded


def fit_logging_policy(
    rows: Rows, batch: Transitions, support: float
) -> tuple[LoggingPolicy, Array]:
    """The model, and its out-of-fold probabilities of every action."""
    task, stated = batch.task, batch.propensity
    shares = (rows.counts + 0.5) / (rows.counts + 0.5).sum()
    even = Model.constant(np.log(shares), "softmax")
    candidates = [Candidate(even, np.broadcast_to(shares, (len(rows), rows.actions)))]
    candidates.append(rows.cross_fitted(lambda seen, _: linear.action_model(rows.take(seen))))
    common = np.count_nonzero(rows.counts > 2)
    if rows.actions <= MAX_TREE_ACTIONS and len(rows) >= LEAST_TREE_ROWS and common > 1:
        candidates.append(
            rows.cross_fitted(
                lambda *at: boosting.action_model(rows, at[0][:MAX_ROWS], at[1][:MAX_ROWS], 0.2)
            )
        )
    likelihoods = np.column_stack([rows.own(each.out_of_fold) for each in candidates]) + 1e-12
    weights = _mixture_weights(likelihoods)
    gains = np.log(likelihoods @ weights / likelihoods[:, 0])
    targeted = gains.sum() > SURE * error_of_sum(gains, rows.unit) + 1e-6 * len(gains)
    # A model that is no better than the shares only adds noise, and the shares bar no action.
    if gains.sum() < 1 or (task.propensities and not targeted):
        weights = np.eye(len(weights))[0]
    used = np.flatnonzero(weights)
    limits = np.array([np.zeros(rows.actions), np.ones(rows.actions)])
    models = tuple(candidates[i].model for i in used)
    ensemble = Ensemble(models, np.column_stack([weights[used]] * 2), shares, limits)
    probabilities = ensemble.blended([candidates[i].out_of_fold for i in used])
    if task.propensities == "logged":
        assert stated is not None
        possible = (stated < 1)[:, None] | (rows.action[:, None] == np.arange(rows.actions))
        holds = _weights_balance(rows, 1 / stated, possible & (probabilities >= support * shares))
    elif stated is not None and batch.is_stratified:
        holds = np.log(likelihoods @ weights / stated).sum() <= 0
    else:
        holds = task.propensities == "randomised" and not targeted
    return LoggingPolicy(ensemble, support, bool(holds)), probabilities


def _mixture_weights(likelihoods: Array) -> Array:
    """Those of greatest likelihood, by expectation-maximisation. Slight ones become 0."""
    likelihoods, weights = likelihoods[:MAX_ROWS], np.ones(likelihoods.shape[1])
    for _ in range(200):
        weights *= likelihoods.T @ (1 / (likelihoods @ weights)) / len(likelihoods)
    weights[weights < 0.05] = 0
    return weights / weights.sum()


def _weights_balance(rows: Rows, weight: Array, supported: Array) -> bool:
    """Whether each action's weights add up to the rows where it is tried, as true ones do."""
    for action, where in enumerate(supported.T):
        if len(own := (weight * (rows.action == action))[where]):
            # One more row of the greatest weight could easily have been drawn.
            unit = None if rows.unit is None else rows.unit[where]
            error = np.hypot(error_of_sum(own, unit), weight.max()) / len(own)
            if abs(own.mean() - 1) > SURE * error + TOLERANCE:
                return False
    return True

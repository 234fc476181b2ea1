"""Predicting each action's reward and cost: several cross-fitted models, blended."""

from functools import partial

import numpy as np

from rl.nets.tabular import boosting, linear
from rl.nets.tabular.ensemble import Ensemble, Model
from rl.nets.tabular.folds import FOLDS, Candidate, Rows, blend_weights
from rl.nets.tabular.linear import MANY_NAMES, Prior
from rl.types import Array

# All were set by hand on generated campaigns.
PRIORS = Prior(1, 0), Prior(1, 0.02), Prior(1, 0.15)  # from one effect for all to each row's own
FOR_MANY_NAMES, FOR_MANY_ACTIONS = Prior(1, 0.02, 0.3), Prior(0.05, 0)
EFFECT_PRIOR = 0.03
MAX_TREE_ACTIONS, MAX_EFFECT_ACTIONS, LEAST_TREE_ROWS = 50, 12, 300
LEAST_PROBABILITY = 0.1  # of an action's share of the rows; it caps the weight of one row
SLIGHT = 0.03  # a model with less weight is not worth its time


def fit_rewards(
    rows: Rows, reward: Array, probabilities: Array, propensity: Array, trees: bool
) -> tuple[Ensemble, Array]:
    """The model of rewards, and its out-of-fold predictions.

    `probabilities` are the logging policy's for every action, and `propensity` for the one that it
    took.
    """
    limits = np.tile([[reward.min()], [reward.max()]], rows.actions)
    candidates = _outcome_models(rows, reward, trees)
    level = blend_weights([rows.own(each.out_of_fold) for each in candidates], reward, len(PRIORS))
    first = sum(w * each.out_of_fold for w, each in zip(level, candidates, strict=True))
    assert isinstance(first, np.ndarray)
    if 1 < rows.actions <= MAX_EFFECT_ACTIONS and np.ptp(reward):
        # Doubly robust scores (Kennedy, 2023): right on average if either of the two models is.
        scores = first.copy()
        weight = 1 / np.maximum(propensity, LEAST_PROBABILITY * rows.shares[rows.action])
        scores[np.arange(len(rows)), rows.action] += weight * (reward - rows.own(first))
        candidates += _effect_models(rows, scores - scores @ rows.shares[:, None], trees)

    def beyond_usual(predicted: Array) -> Array:
        return rows.own(predicted) - (probabilities * predicted).sum(axis=1)

    # The R-loss (Nie and Wager, 2021) judges effects alone, and does not magnify a rare action.
    surprise = reward - (probabilities * first).sum(axis=1)
    effect = blend_weights(
        [beyond_usual(each.out_of_fold) for each in candidates], surprise, len(PRIORS)
    )
    level = np.pad(level, (0, len(effect) - len(level)))
    return _ensemble(candidates, np.column_stack([level, effect]), rows.shares, limits)


def fit_costs(
    rows: Rows, cost: Array, prices: tuple[float, ...], trees: bool
) -> tuple[Ensemble, Array]:
    """The model of one cost, and its out-of-fold predictions. One that never varies is exact."""
    each = [
        cost[rows.action == a] if n else cost.max(keepdims=True) for a, n in enumerate(rows.counts)
    ]
    low, mean, high = np.array([(c.min(), c.mean(), c.max()) for c in each]).T
    if prices or (low == high).all():
        known = np.array(prices) if prices else low
        constant = Candidate(Model.constant(known), np.broadcast_to(known, (len(rows), len(known))))
        return _ensemble([constant], np.ones((1, 2)), rows.shares, np.array([known] * 2))
    every, at = rows, np.flatnonzero((low < high)[rows.action])
    rows, cost = rows.take(at), cost[at]
    candidates = _outcome_models(rows, cost, trees)
    weights = blend_weights([rows.own(each.out_of_fold) for each in candidates], cost, len(PRIORS))
    # A cost that is predicted to be nothing would put its row ahead of all others.
    limits = np.array([np.where(low < high, low + 0.02 * (mean - low), low), high])
    model, unseen = _ensemble(candidates, np.column_stack([weights] * 2), rows.shares, limits)
    predicted = model(every.inputs)
    predicted[at] = unseen
    return model, predicted


def _outcome_models(rows: Rows, outcome: Array, trees: bool) -> list[Candidate]:
    """Regressions of the outcome on the observation and the action."""
    by_fold = [outcome[rows.fold != fold] for fold in range(FOLDS)]
    binary = all(set(np.unique(each).tolist()) == {0, 1} for each in by_fold)
    priors = [*PRIORS, *[FOR_MANY_ACTIONS] * (rows.actions > MAX_EFFECT_ACTIONS)]
    priors += [FOR_MANY_NAMES] * (max(rows.layout.counts, default=0) > MANY_NAMES)

    def regression(prior: Prior, seen: Array, _: Array) -> Model:
        return linear.outcome_model(rows.take(seen), outcome[seen], prior, binary)

    found = [rows.cross_fitted(partial(regression, prior)) for prior in priors]
    if trees and rows.actions <= MAX_TREE_ACTIONS and len(rows) >= LEAST_TREE_ROWS:
        found.append(rows.cross_fitted(partial(boosting.outcome_model, rows, outcome, rate=0.15)))
    return found


def _effect_models(rows: Rows, effects: Array, trees: bool) -> list[Candidate]:
    """Regressions of noisy effects on the observation."""
    found = [
        rows.cross_fitted(
            lambda at, _: linear.effects_model(rows.take(at), effects[at], EFFECT_PRIOR)
        )
    ]
    if trees and len(rows) >= LEAST_TREE_ROWS:
        found.append(rows.cross_fitted(partial(boosting.effects_model, rows, effects, rate=0.1)))
    return found


def _ensemble(
    candidates: list[Candidate], blend: Array, shares: Array, limits: Array
) -> tuple[Ensemble, Array]:
    used = np.flatnonzero(blend.max(axis=1) > SLIGHT)
    models = tuple(candidates[i].model for i in used)
    ensemble = Ensemble(models, blend[used] / blend[used].sum(axis=0), shares, limits.astype(float))
    return ensemble, ensemble.blended([candidates[i].out_of_fold for i in used])

"""Predicting each action's reward and cost: several cross-fitted models, blended."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from rl.models.tabular import boosting, linear
from rl.models.tabular.blending import blend_weights, ranking_weights
from rl.models.tabular.ensemble import Ensemble, Link, Model
from rl.models.tabular.folds import FOLDS, Candidate, Fold, Rows
from rl.models.tabular.linear import MANY_NAMES, Prior
from rl.models.tabular.own_scores import scores_model
from rl.types import Array

# All were set by hand on generated campaigns, and on real trials.
PRIORS = Prior(1, 0), Prior(1, 0.2)  # one effect for all, and each row's own
SPARSE = Prior(1, 0.015)  # with more for the columns that earn it
SIMPLE = len(PRIORS) + 1  # so many of the candidates share a blend's weight until the data speaks
FOR_MANY_NAMES, FOR_MANY_ACTIONS = Prior(1, 0.02, 0.3), Prior(0.05, 0)
KNOWN_PRIORS = 0.03, 0.1, 0.3  # where every action's outcome is known
COST_PRIORS = 0.1, 0.3, 1.0  # likewise; a bill is often easier to foresee than a reward
MAX_TREE_ACTIONS, MAX_EFFECT_ACTIONS, LEAST_TREE_ROWS = 50, 12, 300
# With more rows, in all or for each input, trees that start from a shared model are enough.
FEW_ROWS, FEW_FOR_AN_INPUT = 60_000, 1000
LEAST_PROBABILITY = 0.1  # of an action's share of the rows; it caps the weight of one row
STRETCH_SPREAD, STRETCHES = 0.3, (-0.5, 0.5)  # the prior and the limits of a change of scale

SLIGHT = 0.03  # a model with less weight is not worth its time


def fit_rewards(
    rows: Rows, reward: Array, probabilities: Array, propensity: Array, trees: bool
) -> tuple[Ensemble, Array]:
    """The model of rewards, and its out-of-fold predictions.

    `probabilities` are the logging policy's for every action, and `propensity` for the one that it
    took.
    """
    limits = np.tile([[reward.min()], [reward.max()]], rows.actions)
    candidates, weights = _outcome_models(rows, reward, trees), rows.weights_for(reward)
    own = [rows.own(each.out_of_fold) for each in candidates]
    level = blend_weights(own, reward, SIMPLE, weights)
    first = np.tensordot(level, [each.out_of_fold for each in candidates], 1)
    if rows.is_dose or rows.score_keys:
        scores = doubly_robust(rows, first, reward, propensity)
        candidates += _effect_models(rows, scores, (), trees and rows.is_dose)

    def beyond_usual(predicted: Array) -> Array:
        return rows.own(predicted) - (probabilities * predicted).sum(axis=1)

    surprise = reward - (probabilities * first).sum(axis=1)
    predictions = [each.out_of_fold for each in candidates]
    if 1 < rows.actions <= MAX_EFFECT_ACTIONS and rows.amounts is None:
        effects = [each - each @ rows.shares[:, None] for each in predictions]
        effect = ranking_weights(effects, beyond_usual, surprise, rows.sampling, SIMPLE)
    else:
        # Here the models also differ in each action's mean effect, which no ranking of rows shows.
        # The R-loss (Nie and Wager, 2021) judges effects alone, and does not magnify a rare action.
        effect = blend_weights(list(map(beyond_usual, predictions)), surprise, SIMPLE, weights)
    level = np.pad(level, (0, len(effect) - len(level)))
    found = _ensemble(candidates, np.column_stack([level, effect]), rows.shares, limits)
    return _calibrated(rows, *found, beyond_usual, surprise, weights)


def _calibrated(
    rows: Rows,
    ensemble: Ensemble,
    predicted: Array,
    effects_in: Callable[[Array], Array],
    target: Array,
    weights: Array | None,
) -> tuple[Ensemble, Array]:
    """The ensemble, with its effects stretched about their means to fit the rows it did not see.

    Penalties and early stopping shrink them, and a plan would then expect too little of its best
    rows. The factor is that of the best linear predictor (Chernozhukov and others, 2018).
    """
    mean = np.average(predicted, axis=0, weights=rows.weights)
    varying, errors = effects_in(predicted - mean), target - effects_in(predicted)
    weights = np.ones(len(target)) if weights is None else weights
    prior = np.average(errors**2, weights=weights) / STRETCH_SPREAD**2 + 1e-300
    more = np.clip(weights @ (varying * errors) / (weights @ varying**2 + prior), *STRETCHES)
    more = min(more, more / 2)  # the same rows stopped the trees, which flatters them
    blend = np.vstack([ensemble.blend * [1, 1 + more], [0, -more]])
    stretched = replace(ensemble, models=(*ensemble.models, Model.constant(mean)), blend=blend)
    both = replace(ensemble, blend=np.array([[1, 1 + more], [0, -more]]))
    return stretched, both.blended([predicted, mean[None]])


def doubly_robust(rows: Rows, predicted: Array, outcome: Array, propensity: Array) -> Array:
    """[n, actions] scores, which are right on average if either the model or the propensity is."""
    scores = predicted.astype(float)
    weight = 1 / np.maximum(propensity, LEAST_PROBABILITY * rows.shares[rows.action])
    scores[np.arange(len(rows)), rows.action] += weight * (outcome - rows.own(predicted))
    return scores


def fit_known(rows: Rows, outcomes: Array, limits: Array, trees: bool) -> tuple[Ensemble, Array]:
    """The same as `fit_rewards`, from [n, actions] outcomes, or from unbiased scores of them."""
    levels = np.repeat(outcomes @ rows.shares[:, None], rows.actions, axis=1)
    of_levels = _targets_models(rows, levels, np.ones((rows.actions, 1)), KNOWN_PRIORS[1:], trees)
    of_effects, weights = _effect_models(rows, outcomes, KNOWN_PRIORS, trees), rows.weights_for()
    level = blend_weights([each.out_of_fold[:, 0] for each in of_levels], levels[:, 0], 2, weights)

    def effects_in(values: Array) -> Array:
        return (values - values @ rows.shares[:, None]).ravel()

    # A row's effects add up to nothing, so they are worth one fewer than there are actions.
    weights = (np.ones(len(rows)) if weights is None else weights).repeat(rows.actions)
    weights *= max(1 - 1 / rows.actions, 0.5)
    effects = [each.out_of_fold.ravel() for each in of_effects]
    effect = blend_weights(effects, effects_in(outcomes), len(KNOWN_PRIORS), weights)
    blend = np.column_stack([np.append(level, 0 * effect), np.append(0 * level, effect)])
    found = _ensemble(of_levels + of_effects, blend, rows.shares, limits)
    return _calibrated(rows, *found, effects_in, effects_in(outcomes), weights)


def fit_known_costs(rows: Rows, costs: Array, trees: bool) -> tuple[Ensemble, Array]:
    """The same as `fit_costs`, from [n, actions] costs. Each counts in units of its own mean."""
    units = rows.sampling.mean(np.abs(costs))
    units[units == 0] = 1
    candidates = _targets_models(rows, costs / units, np.eye(rows.actions), COST_PRIORS, trees)
    predictions = [each.out_of_fold.ravel() for each in candidates]
    weights = blend_weights(predictions, (costs / units).ravel(), len(COST_PRIORS))
    scaled = [
        Candidate([model.times(units) for model in each.models], each.out_of_fold * units)
        for each in candidates
    ]
    limits = _cost_limits(costs.min(axis=0), costs.mean(axis=0), costs.max(axis=0))
    return _ensemble(scaled, np.column_stack([weights] * 2), rows.shares, limits)


def _cost_limits(low: Array, mean: Array, high: Array) -> Array:
    """A cost that is predicted to be nothing would put its row ahead of all others."""
    return np.array([np.where(low < high, low + 0.02 * (mean - low), low), high])


def of_prices(rows: Rows, prices: Array) -> tuple[Ensemble, Array]:
    known = np.broadcast_to(prices, (len(rows), len(prices)))
    constant = Candidate([Model.constant(prices)], known)
    return _ensemble([constant], np.ones((1, 2)), rows.shares, np.array([prices] * 2))


def fit_costs(rows: Rows, cost: Array, trees: bool) -> tuple[Ensemble, Array]:
    """The model of one cost, and its out-of-fold predictions. One that never varies is exact."""
    each = [
        cost[rows.action == a] if n else cost.max(keepdims=True) for a, n in enumerate(rows.counts)
    ]
    low, mean, high = np.array([(c.min(), c.mean(), c.max()) for c in each]).T
    if (low == high).all():
        return of_prices(rows, low)
    every, at = rows, np.flatnonzero((low < high)[rows.action])
    rows, cost = rows.take(at), cost[at]
    candidates = _outcome_models(rows, cost, trees)
    own = [rows.own(each.out_of_fold) for each in candidates]
    weights = blend_weights(own, cost, SIMPLE, rows.weights_for(cost))
    limits = _cost_limits(low, mean, high)
    model, unseen = _ensemble(candidates, np.column_stack([weights] * 2), rows.shares, limits)
    predicted, others = np.empty((len(every), every.actions)), (low == high)[every.action]
    predicted[at], predicted[others] = unseen, model(every.take(others).inputs)
    return model, predicted


def _outcome_models(rows: Rows, outcome: Array, trees: bool) -> list[Candidate]:
    """Regressions of the outcome on the observation and the action."""
    by_fold = [outcome[rows.fold != fold] for fold in range(FOLDS)]
    binary = all(set(np.unique(each).tolist()) == {0, 1} for each in by_fold)
    priors = [prior._replace(smooth=rows.is_dose) for prior in PRIORS]
    priors += [PRIORS[-1]._replace(smooth=not rows.is_dose)] * (rows.amounts is not None)
    priors += [FOR_MANY_ACTIONS] * (rows.actions > MAX_EFFECT_ACTIONS)
    many = max(rows.layout.counts, default=0) > MANY_NAMES
    priors += [FOR_MANY_NAMES._replace(smooth=rows.is_dose)] * many

    def regression(prior: Prior, first: Model | None, fold: Fold) -> Model:
        return linear.outcome_model(rows.take(fold.seen), outcome[fold.seen], prior, binary, first)

    found = [rows.cross_fitted(partial(regression, prior, None)) for prior in priors]
    sparse = SPARSE._replace(smooth=rows.is_dose)
    found.insert(len(PRIORS), rows.continued(found[len(PRIORS) - 1], partial(regression, sparse)))
    if trees and rows.actions <= MAX_TREE_ACTIONS and _suits_trees(rows):
        found += _tree_models(rows, outcome, found[0])
    return found


def _tree_models(rows: Rows, outcome: Array, linear_start: Candidate) -> list[Candidate]:
    """Trees that all actions share, refined by each one's own, and each one's own trees alone."""
    shared = rows.continued(linear_start, partial(boosting.shared_model, rows, outcome))
    if rows.is_dose or rows.actions > MAX_EFFECT_ACTIONS:
        return [shared]
    refining, alone = (
        partial(boosting.separate_models, rows, outcome, pace)
        for pace in (boosting.REFINING, boosting.ALONE)
    )
    found = [rows.continued(shared, refining)]
    if len(rows) <= min(FEW_ROWS, FEW_FOR_AN_INPUT * len(rows.tree_columns)):
        link = linear_start.models[0].link
        means = rows.cross_fitted(partial(_means_model, rows, outcome, link))
        found += [rows.continued(start, alone) for start in (linear_start, means)]
    return found


def _means_model(rows: Rows, outcome: Array, link: Link, fold: Fold) -> Model:
    """Each action's mean, with one more row at the mean of all, for an action that has none."""
    action, weight, seen = rows.action[fold.seen], rows.weights[fold.seen], outcome[fold.seen]
    sums = np.bincount(action, weight * seen, rows.actions) + np.average(seen, weights=weight)
    means = sums / (np.bincount(action, weight, rows.actions) + 1)
    return Model.constant(special.logit(means) if link == "logistic" else means, link)


def _effect_models(
    rows: Rows, outcomes: Array, priors: tuple[float, ...], trees: bool
) -> list[Candidate]:
    """Regressions of noisy effects on the observation (Kennedy, 2023)."""
    basis = np.array([[-1.0], [1.0]]) if rows.actions == 2 else np.eye(rows.actions)
    if rows.is_dose:
        basis = rows.smooth_basis[:, :2]
        smoothing = np.column_stack([np.ones(rows.actions), rows.smooth_basis])
        root = rows.shares[:, None] ** 0.5  # a rare dose's scores are the noisiest
        outcomes = outcomes @ (root * np.linalg.pinv(root * smoothing).T) @ smoothing.T
    elif rows.actions == 2:
        basis -= rows.shares @ basis
    effects = outcomes - outcomes @ rows.shares[:, None]
    has_trees = trees and basis.shape[1] <= MAX_TREE_ACTIONS
    found = _targets_models(rows, effects, basis, priors, has_trees)
    if rows.score_keys:
        found.append(rows.cross_fitted(partial(scores_model, rows, effects)))
    return found


def _targets_models(
    rows: Rows, targets: Array, basis: Array, priors: tuple[float, ...], trees: bool
) -> list[Candidate]:
    def regression(prior: float, fold: Fold) -> Model:
        return linear.targets_model(rows.take(fold.seen), targets[fold.seen], prior)

    found = [rows.cross_fitted(partial(regression, prior)) for prior in priors]
    if trees and _suits_trees(rows):
        found.append(rows.cross_fitted(partial(boosting.targets_model, rows, targets, basis)))
    return found


def _suits_trees(rows: Rows) -> bool:
    return len(rows) >= LEAST_TREE_ROWS and len(rows.tree_columns) > 0


def _ensemble(
    candidates: list[Candidate], blend: Array, shares: Array, limits: Array
) -> tuple[Ensemble, Array]:
    used = np.flatnonzero(blend.max(axis=1) > SLIGHT)
    models = tuple(Model.mean_of(candidates[i].models) for i in used)
    ensemble = Ensemble(models, blend[used] / blend[used].sum(axis=0), shares, limits.astype(float))
    return ensemble, ensemble.blended([candidates[i].out_of_fold for i in used])

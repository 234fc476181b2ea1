"""The weights of several models in a blend, from their predictions for rows that they never saw."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from scipy import stats
from scipy.optimize import nnls

from rl.ops.clusters import Sampling
from rl.types import Array

# All were set by hand on generated campaigns, and on real trials.
LEAST_FLEXIBLE = 0.2  # luck alone gives the flexible models up to about this weight in a blend
# How far the weights of a blend are expected to lie from their prior. It keeps a lucky model from
# taking the weight where the data says little.
BLEND_SPREAD = 0.2
FLEXIBLE_SPREAD = 0.12  # the others also lean to 0, since trees stop where they happen to look best
BEYOND_CHANCE = 3.0  # standard errors, since the same rows stopped the trees
RANKING_DOUBT = 2.0  # standard errors behind the best, at which a weight is 0.6 of the best one's


def blend_weights(
    predictions: Sequence[Array], target: Array, simple: int, weight: Array | None = None
) -> Array:
    """Least squares, with weights that are not negative and that sum to 1.

    The prior is an even split among the first few, which are the `simple` models.
    """
    errors = np.column_stack(predictions) - target[:, None]
    weight = np.ones(len(target)) if weight is None else weight
    products, count = (errors.T * weight) @ errors, len(predictions)
    noise = max(products.diagonal().min() / weight.sum(), 1e-12 * products.max(), 1e-300)
    # For weights that sum to 1, this matrix gives their distance from the prior.
    away = (np.eye(count) - (np.arange(count) < simple)[:, None] / simple) / BLEND_SPREAD
    doubts = np.where(np.arange(count) < simple, 1e-3, FLEXIBLE_SPREAD**-2)
    factor = np.linalg.cholesky(products / noise + away.T @ away + np.diag(doubts)).T
    weights = nnls(np.vstack([factor, np.ones(count)]), np.append(np.zeros(count), 1))[0]
    if weights[simple:].sum() < LEAST_FLEXIBLE * weights.sum():
        weights[simple:] = 0
    return weights / weights.sum()


def ranking_weights(
    effects: Sequence[Array],
    of_logged_actions: Callable[[Array], Array],
    surprise: Array,
    sampling: Sampling,
    simple: int,
) -> Array:
    """Weights that fall with how clearly a model ranks the rows' gains worse than the best does.

    Each of `effects` is [n, actions]. A model's merit is the covariance of its ranks with the true
    effects, which is the area under its Qini curve (Yadlowsky and others, 2021). The errors of a
    model that ranks well but exaggerates do not count against it. All but the first few, which
    are the `simple` models, must also show that they rank better than chance.
    """
    merits = []
    for each in effects:
        mean = sampling.mean(each)
        spread = (each - mean).std(axis=0)
        ranks = stats.rankdata(each, axis=0) / len(each) - 0.5
        ranks *= spread / (np.linalg.norm(spread) or 1)
        rest = surprise - of_logged_actions(np.broadcast_to(mean, each.shape))
        merits.append(of_logged_actions(ranks) * rest)
    is_shown = [sampling.mean(each) > BEYOND_CHANCE * sampling.error(each) for each in merits]
    competes = np.array(is_shown) | (np.arange(len(merits)) < simple)
    best = max(compress(merits, competes), key=lambda merit: float(sampling.mean(merit)))
    behind = [sampling.mean(best - each) / (sampling.error(best - each) or 1) for each in merits]
    weights = competes * np.exp(-0.5 * np.square(np.array(behind) / RANKING_DOUBT))
    return weights / weights.sum()

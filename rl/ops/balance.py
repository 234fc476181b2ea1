"""Whether a column is balanced between the actions, as anything known before them must be."""

from collections.abc import Sequence

import numpy as np

from rl.ops.clusters import intraclass_correlation
from rl.types import Array

ACTIONS_COMPARED = 4  # the commonest
WHOLE_GROUPS = 0.7  # the intraclass correlation at which groups, and not rows, were given actions


def excess_of_actions(
    stratum: Array, action: Array, propensity: Array, weight: Array | None = None
) -> float:
    """The most standard errors by which an action is too common in a stratum for its propensities.

    Its inverse propensities add up to the stratum's rows on average, or to fewer where some rows
    could not get it. So only an excess contradicts them.
    """
    weight = np.ones(len(action)) if weight is None else weight
    inverse = 1 / propensity
    excess = by_stratum_and_action(stratum, action, weight * inverse)
    excess -= np.bincount(stratum, weight)[:, None]
    variance = by_stratum_and_action(stratum, action, weight**2 * inverse * (inverse - 1))
    return float((excess / np.sqrt(np.where(variance > 0, variance, np.inf))).max())


def raking_factors(
    strata: Sequence[Array], action: Array, propensity: Array, tried: Array, weight: Array | None
) -> Array:
    """[rows, actions] factors on the probabilities that balance each set of strata in turn.

    `tried` marks where each action could be taken. A factor is 0 where a stratum never took one.
    """
    rows, actions = tried.shape
    weight = np.ones(rows) if weight is None else weight
    factors = np.ones(tried.shape)
    for stratum in strata:
        inverse = weight / (propensity * factors[np.arange(rows), action])
        found = by_stratum_and_action(stratum, action, inverse, actions)
        wanted = np.column_stack([np.bincount(stratum, weight * each) for each in tried.T])
        factors *= np.divide(found, wanted, out=np.ones(found.shape), where=wanted > 0)[stratum]
    return factors


def by_stratum_and_action(stratum: Array, action: Array, values: Array, actions: int = 0) -> Array:
    """[strata, actions] sums."""
    actions = max(actions, action.max() + 1)
    cells = (stratum.max() + 1) * actions
    return np.bincount(stratum.astype(int) * actions + action, values, cells).reshape(-1, actions)


def action_signals(action: Array, propensity: Array | None = None) -> list[Array]:
    """Whether each row took each common action, beyond what any stated propensity explains."""
    counts = np.bincount(action)
    common = np.argsort(-counts, kind="stable")[: min(ACTIONS_COMPARED, np.count_nonzero(counts))]
    if propensity is None:
        return [1.0 * (action == each) for each in common]
    return [((action == each) / propensity - 1) * (propensity < 1) for each in common]


def independent_draws(unit: Array | None, action: Array) -> Array:
    """The rows whose actions were drawn apart: all, or one of each unit that shares its action."""
    if unit is not None:
        _, firsts, group = np.unique(unit, return_index=True, return_inverse=True)
        shared = (intraclass_correlation(group, each).value for each in action_signals(action))
        if max(shared) >= WHOLE_GROUPS:
            return np.sort(firsts)
    return np.arange(len(action))

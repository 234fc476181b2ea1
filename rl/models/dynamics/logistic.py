"""Logistic regression, with as weak a penalty as held-out rows allow.

A flag is often a threshold on other numbers. With a weak penalty, this finds it nearly exactly.
"""

import numpy as np
from scipy import special

from rl.types import Array

RIDGES = (30.0, 1.0, 0.03, 0.001)  # for inputs of unit size
NEWTON_STEPS = 8  # with each
CHECKED_SHARE = 0.25  # the last rows, which are mostly of other episodes
LEAST_GAIN = 1.0  # in log-likelihood, for a weaker penalty to be taken


def logistic_weights(design: Array, flags: Array) -> Array:
    """[inputs], for an [n, inputs] design whose last column is ones."""
    split = int((1 - CHECKED_SHARE) * len(flags))
    start = np.zeros(design.shape[1])
    start[-1] = special.logit((flags.sum() + 0.5) / (len(flags) + 1))
    best, least, chosen = start, np.inf, RIDGES[0]
    for ridge in RIDGES:
        weights = _newton(design[:split], flags[:split], best, ridge)
        if (loss := _loss(design[split:] @ weights, flags[split:])) > least - LEAST_GAIN:
            break
        best, least, chosen = weights, loss, ridge
    return _newton(design, flags, best, chosen)


def _loss(logits: Array, flags: Array) -> float:
    return float((np.logaddexp(0, logits) - flags * logits).sum())


def _newton(design: Array, flags: Array, weights: Array, ridge: float) -> Array:
    """Each step is halved until it lowers the loss. The intercept is hardly penalised."""
    penalty = np.append(np.full(len(weights) - 1, ridge), RIDGES[-1])

    def penalised(at: Array) -> float:
        return _loss(design @ at, flags) + float(penalty @ at**2) / 2

    for _ in range(NEWTON_STEPS):
        chances = special.expit(design @ weights)
        hessian = (design.T * (chances * (1 - chances))) @ design + np.diag(penalty)
        step = np.linalg.solve(hessian, design.T @ (chances - flags) + penalty * weights)
        before = penalised(weights)
        tried = (weights - step / 2**halvings for halvings in range(8))
        weights = next((each for each in tried if penalised(each) < before), weights)
    return weights

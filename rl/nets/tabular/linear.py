"""Ridge and logistic regression from scikit-learn, as stored models."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from rl.nets.tabular.ensemble import Link, Model
from rl.nets.tabular.folds import Rows
from rl.nets.tabular.trees import Forest
from rl.types import Array

MANY_NAMES = 32
SHARED = 0.2  # the prior of a weight that all actions share
LOGITS = 2.5  # in a standard deviation of an outcome that is 1 about a fifth of the time
MAX_VALUES = 2**23  # a linear model has settled long before it has seen so many
MAX_DIRECT = 400  # weights; more are found by iteration


class Prior(NamedTuple):
    """The standard deviations expected of weights, in those of the outcome."""

    effect: float  # of an action, on average
    interaction: float  # of an input on an action's effect
    of_many_names: float = 0.0  # the same for a category with many names


def outcome_model(rows: Rows, outcome: Array, prior: Prior, binary: bool) -> Model:
    """One regression for all actions, in which each has a penalised share of its own."""
    rows, outcome = _at_most(rows, outcome)
    x, sizes = _one_hot(rows), np.array(rows.layout.counts, int)
    many = np.append(np.zeros(rows.layout.measured, bool), np.repeat(sizes > MANY_NAMES, sizes))
    own = np.append(prior.effect, np.where(many, prior.of_many_names, prior.interaction))
    used = np.flatnonzero(own)
    block = sparse.hstack([np.ones((len(rows), 1)), x], "csr")[:, used]
    columns = block.indices + len(used) * np.repeat(rows.action, np.diff(block.indptr))
    by_action = sparse.csr_array(
        (block.data, columns, block.indptr), (len(rows), len(used) * rows.actions)
    )
    scale = np.append(np.full(x.shape[1], SHARED), np.tile(own[used], rows.actions))
    link: Link = "logistic" if binary else "identity"
    scale *= LOGITS if binary else 1
    bias, weights = _fitted(sparse.hstack([x, by_action], "csr"), scale, outcome, link)
    each = np.zeros((len(own), rows.actions))
    each[used] = weights[0, x.shape[1] :].reshape(rows.actions, -1).T
    return Model(link, bias + each[0], weights[0, : x.shape[1], None] + each[1:], Forest.blank())


def effects_model(rows: Rows, targets: Array, spread: float) -> Model:
    """A regression for each column of `targets`. `spread` is the prior, in the targets' own."""
    rows, targets = _at_most(rows, targets)
    bias, weights = _fitted(x := _one_hot(rows), np.full(x.shape[1], spread), targets, "identity")
    return Model("identity", bias, weights.T, Forest.blank())


def action_model(rows: Rows) -> Model:
    """Multinomial regression of the action that was taken."""
    rows, action = _at_most(rows, rows.action)
    x, taken = _one_hot(rows), np.unique(action)
    bias, weights = np.full(rows.actions, -np.log(len(rows))), np.zeros((x.shape[1], rows.actions))
    if len(taken) > 1:
        found, slopes = _fitted(x, np.full(x.shape[1], SHARED * LOGITS), action, "softmax")
        # For two classes scikit-learn gives only the second's score.
        bias[taken[0]], bias[taken[-len(found) :]] = 0, found
        weights[:, taken[-len(found) :]] = slopes.T
    return Model("softmax", bias, weights, Forest.blank())


def _at_most(rows: Rows, target: Array) -> tuple[Rows, Array]:
    width = rows.inputs.scaled.shape[1] + rows.inputs.positions.shape[1]
    first = np.arange(min(len(rows), max(20_000, MAX_VALUES // width)))
    return rows.take(first), target[first]


def _one_hot(rows: Rows) -> sparse.csr_array:
    scaled, positions, _ = rows.inputs
    values = np.hstack([scaled, np.ones(positions.shape)])
    columns = np.hstack([np.broadcast_to(np.arange(scaled.shape[1]), scaled.shape), positions])
    starts = np.arange(0, values.size + 1, values.shape[1])
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), starts), (len(rows), rows.layout.inputs)
    )


def _fitted(x: Any, scale: Array, target: Array, link: Link) -> tuple[Array, Array]:
    """[outputs] biases and [outputs, inputs] weights. Scaling an input sets its weight's prior."""
    x = x @ sparse.diags_array(scale)
    outputs = len(np.unique(target)) if link == "softmax" else 1
    direct = len(scale) * outputs <= MAX_DIRECT
    x = x.toarray() if direct and x.shape[0] * len(scale) <= MAX_VALUES else x
    if link == "identity":
        model = Ridge(solver="cholesky" if isinstance(x, np.ndarray) else "sparse_cg", tol=1e-5)
    else:
        model = LogisticRegression(solver="newton-cholesky" if direct else "newton-cg", tol=1e-5)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, target)
    return np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_) * scale

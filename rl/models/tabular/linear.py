"""Ridge and logistic regression from scikit-learn, as stored models."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from rl.models.tabular.ensemble import Link, Model
from rl.models.tabular.folds import Rows
from rl.models.tabular.trees import Forest
from rl.types import Array

MANY_NAMES = 32
SHARED = 0.2  # the prior of a weight that all actions share
LOGITS = 2.5  # in a standard deviation of an outcome that is 1 about a fifth of the time
USUAL_WIDTH = 16  # more numbers than this, as in an embedding, share the prior of so many
OF_WORDS = 4.0  # their prior, beside a number's
SURE, SURE_OF_A_WORD = 1.5, 7.0  # how far a column's interactions must exceed their noise
MAX_VALUES = 2**23  # a linear model has settled long before it has seen so many
MAX_DIRECT = 400  # weights; more are found by iteration


class Prior(NamedTuple):
    """The standard deviations expected of weights, in those of the outcome."""

    effect: float  # of an action, on average
    interaction: float  # of an input on an action's effect
    of_many_names: float = 0.0  # the same for a category with many names
    smooth: bool = False  # effects are smooth in the action, which is a number


def outcome_model(
    rows: Rows, outcome: Array, prior: Prior, binary: bool, first: Model | None = None
) -> Model:
    """One regression for all actions, in which each has a penalised share of its own.

    With a `first` fit, only the columns that it found to change the effects may do so freely.
    """
    rows, outcome = _at_most(rows, outcome)
    x, (relative, many) = _one_hot(rows), _relative_priors(rows)
    own = np.append(prior.effect, np.where(many, prior.of_many_names, prior.interaction) * relative)
    if first:
        own[1:] = np.hypot(own[1:], _spreads_found(rows, outcome, x, first))
    used = np.flatnonzero(own)
    block = sparse.hstack([np.ones((len(rows), 1)), x], "csr")[:, used]
    basis = rows.smooth_basis if prior.smooth else _contrasts(rows.actions)
    by_action = _row_products(sparse.csr_array(rows.own_row_of(basis)), block)
    scale = np.append(SHARED * relative, np.tile(own[used], basis.shape[1]))
    link: Link = "logistic" if binary else "identity"
    scale *= LOGITS if binary else 1
    bias, weights = _fitted(sparse.hstack([x, by_action], "csr"), scale, outcome, link, rows)
    each = np.zeros((len(own), rows.actions))
    each[used] = (basis @ weights[0, x.shape[1] :].reshape(basis.shape[1], -1)).T
    return Model(link, bias + each[0], weights[0, : x.shape[1], None] + each[1:], Forest.blank())


def targets_model(rows: Rows, targets: Array, spread: float) -> Model:
    """A regression for each column of `targets`. `spread` is the prior, in the targets' own."""
    rows, targets = _at_most(rows, targets)
    scale = spread * _relative_priors(rows)[0]
    bias, weights = _fitted(_one_hot(rows), scale, targets, "identity", rows)
    return Model("identity", bias, weights.T, Forest.blank())


def action_model(rows: Rows) -> Model:
    """Multinomial regression of the action that was taken."""
    rows, action = _at_most(rows, rows.action)
    x, taken = _one_hot(rows), np.unique(action)
    bias, weights = np.full(rows.actions, -np.log(len(rows))), np.zeros((x.shape[1], rows.actions))
    if len(taken) > 1:
        scale = SHARED * LOGITS * _relative_priors(rows)[0]
        found, slopes = _fitted(x, scale, action, "softmax", rows)
        # For two classes scikit-learn gives only the second's score.
        bias[taken[0]], bias[taken[-len(found) :]] = 0, found
        weights[:, taken[-len(found) :]] = slopes.T
    return Model("softmax", bias, weights, Forest.blank())


def _spreads_found(rows: Rows, outcome: Array, x: sparse.csr_array, first: Model) -> Array:
    """For each input, how far its column's interactions exceed their noise (empirical Bayes).

    In real trials a few columns change an action's effect much, and the rest hardly at all.
    """
    noise = outcome.var() * LOGITS**2 if first.link == "logistic" else 1
    unit = LOGITS if first.link == "logistic" else outcome.std() or 1
    squares = ((first.weights - first.weights @ rows.shares[:, None]) / unit) ** 2 @ rows.shares
    information = len(rows) * noise * (x.power(2).mean(axis=0) - x.mean(axis=0) ** 2).clip(0)
    words = np.arange(x.shape[1] - len(rows.encoding.rarity), x.shape[1])
    starts = np.hstack([np.arange(rows.layout.measured), rows.encoding.starts, words])
    column = np.searchsorted(starts, np.arange(x.shape[1]), "right") - 1
    signal, mass = (np.bincount(column, each) for each in (squares * information, information))
    freedom = (rows.actions - 1) * np.maximum(np.bincount(column) - 1, 1)
    sure = np.where(np.isin(starts, words), SURE_OF_A_WORD, SURE)
    excess = (signal - freedom - sure * freedom**0.5).clip(0) / mass.clip(1e-9)
    return (excess[column] * rows.actions / max(rows.actions - 1, 1)) ** 0.5


def _contrasts(actions: int) -> Array:
    """[actions, terms]. Two actions differ in only one way, which halves the work."""
    return np.array([[-1], [1]]) / 2**0.5 if actions == 2 else np.eye(actions)


def _row_products(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """Each row of the result is the Kronecker product of the two rows."""
    terms = np.diff(first.indptr)
    repeated = second[np.repeat(np.arange(len(terms)), terms)]
    sizes = np.diff(repeated.indptr)
    columns = repeated.indices + second.shape[1] * np.repeat(first.indices.astype(np.int64), sizes)
    return sparse.csr_array(
        (repeated.data * np.repeat(first.data, sizes), columns, repeated.indptr[first.indptr]),
        (len(terms), first.shape[1] * second.shape[1]),
    )


def _relative_priors(rows: Rows) -> tuple[Array, Array]:
    """Each input's prior beside that of a lone number, and whether it is one of many names."""
    layout, encoding = rows.layout, rows.encoding
    sizes = np.array(layout.counts, int)
    codes, words = (np.isfinite(encoding.cuts).sum(axis=1) + 1).sum(), len(encoding.rarity)
    numbers = np.minimum(1, (USUAL_WIDTH / rows.block_sizes) ** 0.5)
    many = np.pad(np.repeat(sizes > MANY_NAMES, sizes), (layout.measured, codes + words))
    return np.hstack([numbers, np.ones(sizes.sum() + codes), np.full(words, OF_WORDS)]), many


def _at_most(rows: Rows, target: Array) -> tuple[Rows, Array]:
    width = sum(
        each.shape[1] for each in (rows.inputs.scaled, rows.inputs.positions, rows.inputs.words)
    )
    first = np.s_[: max(20_000, MAX_VALUES // width)]
    return rows.take(first), target[first]


def one_hot_width(rows: Rows) -> int:
    """How many weights a linear model has for each action."""
    return len(_relative_priors(rows)[0])


def _one_hot(rows: Rows) -> sparse.csr_array:
    (scaled, positions, _, words, tf_idf), width = rows.inputs, one_hot_width(rows)
    values = np.hstack([scaled, np.ones(positions.shape), tf_idf])
    numbers = np.broadcast_to(np.arange(scaled.shape[1]), scaled.shape)
    columns = np.hstack([numbers, positions, words + width])
    starts = np.arange(0, values.size + 1, values.shape[1])
    x = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(rows), width))
    x.eliminate_zeros()
    return x


def _fitted(x: Any, scale: Array, target: Array, link: Link, rows: Rows) -> tuple[Array, Array]:
    """[outputs] biases and [outputs, inputs] weights. Scaling an input sets its weight's prior."""
    x.data *= scale[x.indices]
    outputs = len(np.unique(target)) if link == "softmax" else 1
    direct = len(scale) * outputs <= MAX_DIRECT
    is_dense = (direct and x.shape[0] * len(scale) <= MAX_VALUES) or x.nnz > np.prod(x.shape) / 2
    x = x.toarray() if is_dense else x
    if link == "identity":
        model = Ridge(solver="cholesky" if is_dense else "sparse_cg", tol=1e-4, copy_X=False)
    else:
        model = LogisticRegression(solver="newton-cholesky" if direct else "newton-cg", tol=1e-5)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, target, rows.weights_for(target if link != "softmax" else None))
    return np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_) * scale

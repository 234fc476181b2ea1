"""Gradient-boosted trees on binned inputs (Friedman, 2002), which stop when held-out error does.

A run needs dozens of small fits to the same rows. They share one binning, and most start from a
linear model, which makes them several times as fast as a general library's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rl.models.tabular.ensemble import Link, Model, through
from rl.models.tabular.folds import Fold, Rows
from rl.models.tabular.inputs import Binned
from rl.models.tabular.kernel import BINS, add_leaves, grown
from rl.models.tabular.trees import Forest
from rl.types import Array

# Set by hand on generated campaigns.
RATE, MAX_ROUNDS, PATIENCE, PENALTY = 0.2, 200, 5, 10.0
LEAST_LEAF, LEAF_SHARE, LARGEST_LEAF = 20, 1 / 200, 200
INPUT_SHARE = 0.7  # that each tree may split on
USUAL_ROWS, MAX_RATE = (
    40_000,
    0.5,
)  # more rows take longer steps, and a tree sees only a part of them
LEAST_IMPROVEMENT = 1e-5  # as a share of the loss


def outcome_model(rows: Rows, outcome: Array, start: Model, fold: Fold) -> Model:
    """One model with the action as an input, written out as a forest for each action."""
    width, each = rows.binned.cuts.shape[0], np.arange(rows.actions)
    marks = each[:, None] * 1.0 if rows.is_dose else np.eye(rows.actions)
    own = Binned.of(rows.own_row_of(marks).astype(np.float32))
    scores = rows.own(start.scores(rows.inputs))[:, None]
    forest = _boosted(rows.binned.beside(own), outcome[:, None], scores, start.link, rows, fold)
    on_action, forests = forest.input >= width, []
    for action in each:
        above = marks[action, (forest.input - width).clip(0)] > forest.threshold
        thresholds = np.where(on_action, np.where(above, -np.inf, np.inf), forest.threshold)
        inputs = np.where(on_action, 0, rows.binned.columns[forest.input * ~on_action])
        forests.append(_forest(inputs, thresholds, forest.leaf, forest.output + action))
    return replace(start, forest=Forest.joined(forests))


def targets_model(rows: Rows, targets: Array, basis: Array, fold: Fold) -> Model:
    """A model of [n, actions] targets, with trees for their part along each column of `basis`."""
    forests, along = [], np.linalg.pinv(basis).T
    start = Model.constant(np.average(targets[fold.seen], 0, rows.weights[fold.seen]))
    rest = (targets - start.bias) @ along
    for loadings, target in zip(basis.T, rest.T, strict=True):
        own = _boosted(
            rows.binned, target[:, None], np.zeros((len(rows), 1)), "identity", rows, fold
        )
        inputs = rows.binned.columns[own.input]
        forests += [
            _forest(inputs, own.threshold, own.leaf * loadings[action], own.output + action)
            for action in np.flatnonzero(loadings)
        ]
    return replace(start, forest=Forest.joined(forests))


def action_model(rows: Rows, start: Model, fold: Fold) -> Model:
    """A classifier of the action that was taken."""
    taken = np.eye(rows.actions)[rows.action]
    forest = _boosted(rows.binned, taken, start.scores(rows.inputs), "softmax", rows, fold)
    return replace(start, forest=_forest(rows.binned.columns[forest.input], *forest[1:]))


def _forest(inputs: Array, thresholds: Array, leaf: Array, output: Array) -> Forest:
    return Forest(
        inputs.astype(np.int32), thresholds.astype(np.float32), leaf, output.astype(np.int32)
    )


class _Part(NamedTuple):
    """Some rows, with the scores that the trees so far give them."""

    binned: Array
    by_input: Array  # the same, transposed
    target: Array
    scores: Array  # each column lies together
    weight: Array

    def loss(self, link: Link) -> float:
        predicted = through(link, self.scores)
        if link == "softmax":
            return float(-self.weight @ np.log((predicted * self.target).sum(axis=1) + 1e-12))
        return float(self.weight @ (predicted - self.target)[:, 0] ** 2)


def _boosted(x: Binned, target: Array, scores: Array, link: Link, rows: Rows, fold: Fold) -> Forest:
    rng, weight = np.random.default_rng(0), rows.weights
    size = max(1.0, len(fold.seen) / USUAL_ROWS)
    rate, samples = RATE * size**0.35, int(size**0.5)
    groups = *(fold.seen[i::samples] for i in range(samples)), fold.unseen
    *parts, judge = (
        _Part(
            x.values[at],
            x.values[at].T.copy(),
            target[at],
            np.asfortranarray(scores[at]),
            weight[at],
        )
        for at in groups
    )
    least = float(np.clip(LEAF_SHARE * len(parts[0].binned), LEAST_LEAF, LARGEST_LEAF))
    rounds, kept, best = list[Forest](), 0, judge.loss(link)
    while len(rounds) < min(kept + PATIENCE, MAX_ROUNDS):
        part, trees = parts[len(rounds) % samples], []
        predicted = through(link, part.scores)
        for output, (wanted, own) in enumerate(zip(part.target.T, predicted.T, strict=True)):
            hessian = part.weight * (1 if link == "identity" else own * (1 - own) + 1e-6)
            unit, bins = hessian.mean(), x.bins * (rng.random(len(x.bins)) < INPUT_SHARE)
            gradient = part.weight * (wanted - own) / unit
            split_on, cut, leaf = grown(part.binned, bins, gradient, hessian / unit, least, PENALTY)
            trees.append((split_on, cut, min(rate, MAX_RATE) * leaf, np.int32(output)))
        rounds.append(Forest(*map(np.array, zip(*trees, strict=True))))
        for each in *parts, judge:
            add_leaves(each.scores.T, each.by_input, *rounds[-1])
        if (loss := judge.loss(link)) < best * (1 - LEAST_IMPROVEMENT):
            kept, best = len(rounds), loss
    if not kept:
        return Forest.blank()
    forest = Forest.joined(rounds[:kept])
    return forest._replace(threshold=x.cuts[forest.input, forest.threshold.clip(0, BINS - 1)])

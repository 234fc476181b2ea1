"""Gradient-boosted trees, which LightGBM grows until held-out error stops falling.

They are stored as a `Forest`, so a finished policy does not need LightGBM.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from rl.models.tabular.ensemble import Link, Model, through
from rl.models.tabular.folds import Fold, Rows
from rl.models.tabular.trees import DEPTH, Forest, Node, Split, forest_from
from rl.types import Array

# Set by hand on generated campaigns, and on real trials.
RATE, MAX_RATE, USUAL_ROWS = 0.06, 0.4, 7000  # more rows take longer steps
MAX_ROUNDS, PATIENCE = 300, 10
LEAST_LEAF = 40
PARAMETERS: dict[str, Any] = {
    "max_depth": DEPTH,
    "num_leaves": 12,
    "min_data_in_leaf": LEAST_LEAF,
    "lambda_l2": 1,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "use_missing": False,  # the reader has filled and flagged any gaps
    # The next three make the result the same on any machine.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
OBJECTIVES: dict[Link, str] = {"identity": "l2", "logistic": "binary", "softmax": "multiclass"}


class Pace(NamedTuple):
    rate: float = 1.0  # as a share of the usual one
    input_share: float = 0.5  # that each tree may split on


SHARED, ALONE, REFINING = Pace(1.5, 0.7), Pace(), Pace(0.5)


class _Problem(NamedTuple):
    inputs: Array
    target: Array
    scores: Array  # [n, outputs]: where the trees start from
    link: Link
    weight: Array

    def take(self, rows: Array) -> "_Problem":
        inputs, target, scores, link, weight = self
        return _Problem(inputs[rows], target[rows], scores[rows], link, weight[rows])

    def loss(self) -> float:
        """That of the scores alone, as LightGBM measures it."""
        predicted = through(self.link, self.scores)
        if self.link == "identity":
            return float(np.average((predicted[:, 0] - self.target) ** 2, weights=self.weight))
        if self.link == "logistic":
            predicted = np.hstack([1 - predicted, predicted])
        own = predicted[np.arange(len(predicted)), self.target.astype(int)]
        return float(np.average(-np.log(own + 1e-15), weights=self.weight))

    def dataset(self, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        scores = self.scores if self.link == "softmax" else self.scores[:, 0]
        return lightgbm.Dataset(
            self.inputs, self.target, reference, weight=self.weight, init_score=scores
        )


def shared_model(rows: Rows, outcome: Array, start: Model, fold: Fold) -> Model:
    """One model with the action as an input (an S-learner), as a forest for each action."""
    width, each = len(rows.tree_columns), np.arange(rows.actions)
    marks = each[:, None] * 1.0 if rows.is_dose else np.eye(rows.actions)
    inputs = np.hstack([rows.tree_inputs, rows.own_row_of(marks)], dtype=np.float32)
    scores = rows.own(start.scores(rows.inputs))[:, None]
    forest = _boosted(_Problem(inputs, outcome, scores, start.link, rows.weights), fold, SHARED)
    on_action, forests = forest.input >= width, []
    for action in each.tolist():
        above = marks[action, (forest.input - width).clip(0)] > forest.threshold
        thresholds = np.where(on_action, np.where(above, -np.inf, np.inf), forest.threshold)
        own = forest._replace(input=forest.input * ~on_action, threshold=thresholds)
        forests.append(_placed(own, rows, action))
    return _with_trees(start, forests)


def separate_models(rows: Rows, outcome: Array, pace: Pace, start: Model, fold: Fold) -> Model:
    """Trees for each action, from its own rows (a T-learner)."""
    scores = rows.own(start.scores(rows.inputs))[:, None]
    problem = _Problem(rows.tree_inputs, outcome, scores, start.link, rows.weights)
    forests = []
    for action in range(rows.actions):
        own = Fold(*(part[rows.action[part] == action] for part in fold))
        forests.append(_placed(_boosted(problem, own, pace, len(fold.seen)), rows, action))
    return _with_trees(start, forests)


def targets_model(rows: Rows, targets: Array, basis: Array, fold: Fold) -> Model:
    """A model of [n, actions] targets, with trees for their part along each column of `basis`."""
    forests, nothing = [], np.zeros((len(rows), 1))
    start = Model.constant(np.average(targets[fold.seen], 0, rows.weights[fold.seen]))
    rest = (targets - start.bias) @ np.linalg.pinv(basis).T
    for loadings, target in zip(basis.T, rest.T, strict=True):
        problem = _Problem(rows.tree_inputs, target, nothing, "identity", rows.weights)
        own = _boosted(problem, fold, SHARED)
        forests += [
            _placed(own._replace(leaf=own.leaf * loadings[action]), rows, action)
            for action in np.flatnonzero(loadings).tolist()
        ]
    return _with_trees(start, forests)


def action_model(rows: Rows, start: Model, fold: Fold) -> Model:
    """A classifier of the action that was taken."""
    scores = start.scores(rows.inputs)
    problem = _Problem(rows.tree_inputs, rows.action, scores, "softmax", rows.weights)
    return _with_trees(start, [_placed(_boosted(problem, fold, Pace(3, 0.7)), rows, 0)])


def _placed(forest: Forest, rows: Rows, first_output: int) -> Forest:
    """The trees, reading a model's own inputs and adding to its outputs from this one on."""
    return Forest(
        rows.tree_columns[forest.input].astype(np.int32),
        forest.threshold.astype(np.float32),
        forest.leaf,
        (forest.output + first_output).astype(np.int32),
    )


def _with_trees(start: Model, forests: list[Forest]) -> Model:
    return replace(start, forest=Forest.joined([start.forest, *forests]))


def _boosted(problem: _Problem, fold: Fold, pace: Pace, size: int | None = None) -> Forest:
    """No trees, if none help. `size` is the number of rows that sets the rate."""
    if len(fold.seen) < 2 * LEAST_LEAF or not len(fold.unseen):
        return Forest.blank()
    unit = 1.0
    if problem.link == "identity":  # LightGBM's targets have single precision
        rest = problem.target - problem.scores[:, 0]
        unit = float(rest.std()) or 1.0
        problem = problem._replace(target=rest / unit, scores=0 * problem.scores)
    seen, unseen = map(problem.take, fold)
    rate = RATE * pace.rate * max(1, (size or len(fold.seen)) / USUAL_ROWS) ** 0.5
    parameters = PARAMETERS | {
        "objective": OBJECTIVES[problem.link],
        "num_class": problem.scores.shape[1],
        "learning_rate": min(rate, MAX_RATE),
        "feature_fraction": pace.input_share if problem.inputs.shape[1] > 3 else 1,
    }
    training = seen.dataset()
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
    judges = [unseen.dataset(training)]
    booster = lightgbm.train(parameters, training, MAX_ROUNDS, judges, callbacks=[stopping])
    (loss,) = booster.best_score["valid_0"].values()
    if loss >= unseen.loss():
        return Forest.blank()
    forest = forest_of(booster)
    return forest._replace(leaf=forest.leaf * unit)


def forest_of(booster: lightgbm.Booster) -> Forest:
    """Its trees up to the best round. None may be deeper than `DEPTH`."""
    model = booster.dump_model()
    roots = [_node(each["tree_structure"]) for each in model["tree_info"]]
    return forest_from(roots, model["num_tree_per_iteration"])


def _node(dumped: dict[str, Any]) -> Node:
    if "split_feature" not in dumped:
        return float(dumped["leaf_value"])
    children = _node(dumped["left_child"]), _node(dumped["right_child"])
    return Split(dumped["split_feature"], dumped["threshold"], *children)

"""Boosted trees from scikit-learn, as stored models. A fit stops when its held-out error does."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from rl.nets.tabular.ensemble import Model
from rl.nets.tabular.folds import Rows
from rl.nets.tabular.trees import DEPTH, SPLITS, Forest
from rl.types import Array

# Set by hand on generated campaigns.
SETTINGS = {"max_depth": DEPTH, "max_bins": 63, "n_iter_no_change": 8, "l2_regularization": 10}
LEAST_LEAF, LEAF_SHARE = 20, 1 / 400


def outcome_model(rows: Rows, outcome: Array, seen: Array, unseen: Array, rate: float) -> Model:
    """One model with the action as an input, written out as a forest for each action."""
    width = rows.inputs.for_trees.shape[1]
    x = np.hstack([rows.inputs.for_trees, np.eye(rows.actions, dtype=np.float32)[rows.action]])
    bias, forest = _boosted(HistGradientBoostingRegressor, x, outcome, seen, unseen, rate)
    on_action, forests = forest.input >= width, []
    for action in range(rows.actions):
        settled = np.where(forest.input == width + action, -np.inf, np.inf).astype(np.float32)
        thresholds = np.where(on_action, settled, forest.threshold)
        forests.append(
            Forest(forest.input * ~on_action, thresholds, forest.leaf, forest.output + action)
        )
    return replace(Model.constant(bias.repeat(rows.actions)), forest=Forest.joined(forests))


def effects_model(rows: Rows, targets: Array, seen: Array, unseen: Array, rate: float) -> Model:
    """A model for each column of `targets`."""
    x, biases, forests = rows.inputs.for_trees, [], []
    for action, target in enumerate(targets.T):
        bias, forest = _boosted(HistGradientBoostingRegressor, x, target, seen, unseen, rate)
        biases.append(bias)
        forests.append(forest._replace(output=forest.output + action))
    return replace(Model.constant(np.concatenate(biases)), forest=Forest.joined(forests))


def action_model(rows: Rows, seen: Array, unseen: Array, rate: float) -> Model:
    """A classifier of the action that was taken."""
    taken, bias = np.unique(rows.action[seen]), np.full(rows.actions, -np.log(len(rows)))
    unseen = unseen[np.isin(rows.action[unseen], taken)]
    kind, x = HistGradientBoostingClassifier, rows.inputs.for_trees
    found, forest = _boosted(kind, x, rows.action, seen, unseen, rate)
    scored = taken[-len(found) :]  # of two classes, only the second has a score
    bias[taken[0]], bias[scored] = 0, found
    forest = forest._replace(output=scored[forest.output].astype(np.int32))
    return replace(Model.constant(bias, "softmax"), forest=forest)


def _boosted(
    kind: Any, x: Array, y: Array, seen: Array, unseen: Array, rate: float
) -> tuple[Array, Forest]:
    scale = (y.std() or 1.0) if kind is HistGradientBoostingRegressor else 1
    leaf, y = max(LEAST_LEAF, min(int(LEAF_SHARE * len(seen)), 200)), y if scale == 1 else y / scale
    model = kind(
        learning_rate=rate,
        max_iter=int(30 / rate),
        min_samples_leaf=leaf,
        early_stopping=True,
        tol=1e-5,
        random_state=0,
        **SETTINGS,
    ).fit(x[seen], y[seen], X_val=x[unseen], y_val=y[unseen])
    bias, forest = as_forest(model, int(model.validation_score_.argmax()))
    return bias * scale, forest._replace(leaf=forest.leaf * scale)


def as_forest(model: Any, rounds: int) -> tuple[Array, Forest]:
    """The biases, and the trees of the first `rounds`. scikit-learn has no public view of them."""
    trees = [(k, tree.nodes) for each in model._predictors[:rounds] for k, tree in enumerate(each)]
    forest = Forest.blank(len(trees))
    for t, (forest.output[t], nodes) in enumerate(trees):
        pending = [(0, 0)]
        for place, index in pending:
            node = nodes[index]
            if place >= SPLITS:
                forest.leaf[t, place - SPLITS] = node["value"]
            elif node["is_leaf"]:
                pending.append((2 * place + 1, index))
            else:
                # Inputs are float32, so a threshold that is rounded down splits them alike.
                limit = np.float32(exact := node["num_threshold"])
                forest.input[t, place] = node["feature_idx"]
                forest.threshold[t, place] = (
                    np.nextafter(limit, -np.inf) if limit > exact else limit
                )
                pending += [(2 * place + 1, node["left"]), (2 * place + 2, node["right"])]
    return np.ravel(model._baseline_prediction), forest

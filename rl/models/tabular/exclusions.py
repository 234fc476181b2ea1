"""Kinds of row that the logs never give some action, as a rule of eligibility would leave them.

Penalised models only approach a probability of 0, and a small log stops them well short of it.
One tree whose leaves are plain frequencies gets there at once.
"""

from dataclasses import replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from rl.models.tabular.ensemble import Model
from rl.models.tabular.folds import Fold, Rows
from rl.models.tabular.trees import DEPTH, Node, Split, forest_from

# Set by hand.
LEAST_LEAF, MOST_ROWS = 30, 30_000
SURE_BITS, FOR_EACH_ACTION = 10, 2  # that a split must gain, which luck alone seldom does
PRIOR_ROWS = 0.5  # in each leaf, shared among the actions


def with_exclusions(rows: Rows, support: float, start: Model, fold: Fold) -> Model:
    """The model, with lower odds in each leaf where an action has under `support` of its share."""
    seen = fold.seen[:MOST_ROWS]
    needed = (SURE_BITS + FOR_EACH_ACTION * rows.actions) / len(seen)
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=DEPTH,
        min_samples_leaf=LEAST_LEAF,
        ccp_alpha=needed,
        random_state=0,
    )
    tree = classifier.fit(rows.tree_inputs[seen], rows.action[seen], rows.weights[seen]).tree_
    counts = np.tile(PRIOR_ROWS * (rows.shares + 1 / len(rows)), (tree.node_count, 1))
    counts[:, classifier.classes_] += tree.value[:, 0] * tree.n_node_samples[:, None]
    relative = counts / counts.sum(axis=1, keepdims=True) / (rows.shares + 1 / len(rows))
    scores = np.log(relative) * (relative < support)

    def node(at: int, action: int) -> Node:
        if tree.children_left[at] < 0:
            return float(scores[at, action])
        children = node(tree.children_left[at], action), node(tree.children_right[at], action)
        return Split(rows.tree_columns[tree.feature[at]], tree.threshold[at], *children)

    forest = forest_from([node(0, action) for action in range(rows.actions)], rows.actions)
    return replace(start, forest=forest) if forest.leaf.any() else start

"""A few readable rules for who gets what: a shallow tree that imitates a one-step policy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import Costs
from rl.data.observations import Layout
from rl.data.summaries import Rule
from rl.data.transitions import Transitions
from rl.policy.policy import Policy, on_dial
from rl.reporting.tables.wording import figure
from rl.types import Array

MAX_ROWS, MAX_COLUMNS, MAX_NAMES = 10_000, 500, 20
MAX_RULES, LEAST_SHARE, LEAST_IMPROVEMENT = 7, 0.02, 0.005


class _Column(NamedTuple):
    values: Array
    below: str  # the wording of each side of a split, which its threshold follows
    above: str
    is_flag: bool = False  # its wording needs no threshold
    epoch: float | None = None  # for a date: the seconds since 1970 at which its values start


def rules_for(policy: Policy, batch: Transitions, budgets: list[Costs]) -> Iterator[Rule]:
    from sklearn.tree import DecisionTreeClassifier  # scikit-learn is slow to import

    batch = batch.take(np.s_[:MAX_ROWS])
    columns = list(_columns(batch.task.layout, batch.observation))[:MAX_COLUMNS]
    for budget in budgets:
        player = on_dial(policy, budget, len(batch), np.random.default_rng(0))
        model = DecisionTreeClassifier(
            max_leaf_nodes=MAX_RULES,
            min_samples_leaf=LEAST_SHARE,
            min_impurity_decrease=LEAST_IMPROVEMENT,
            random_state=0,
        )
        inputs = np.column_stack([column.values for column in columns])
        tree = model.fit(inputs, player.choose(batch.observation, batch.allowed)).tree_
        for node, sides in _leaves(tree, 0, {}):
            parts = (_worded(columns[i], above, at) for (i, above), at in sorted(sides.items()))
            shares, share = tree.value[node, 0], tree.n_node_samples[node] / len(batch)
            action = batch.task.actions.label(int(model.classes_[shares.argmax()]))
            condition = " and ".join(parts) or "any values"
            yield Rule(budget, condition, float(share), action, float(shares.max() / shares.sum()))


Sides = dict[tuple[int, bool], float]  # the threshold, by column and by whether rows are above it


def _leaves(tree: Any, node: int, sides: Sides) -> list[tuple[int, Sides]]:
    """A split whose two sides mostly get the same action is left out."""
    children = (tree.children_right[node], True), (tree.children_left[node], False)
    leaves = [
        leaf
        for child, above in children
        if child >= 0
        for leaf in _leaves(
            tree, child, sides | {(tree.feature[node], above): tree.threshold[node]}
        )
    ]
    return leaves if len({tree.value[leaf].argmax() for leaf, _ in leaves}) > 1 else [(node, sides)]


def _worded(column: _Column, above: bool, threshold: float) -> str:
    # A value that occurs reads better than the midpoint between two.
    value = float(column.values[column.values <= threshold].max())
    shown = figure(value, 4)
    if column.epoch is not None:
        shown = f"{pd.Timestamp(round(column.epoch + value), unit='s'):%Y-%m-%d %H:%M}"
    wording = column.above if above else column.below
    return wording if column.is_flag else f"{wording} {shown}"


def _columns(layout: Layout, rows: Array) -> Iterator[_Column]:
    pieces = np.split(rows, np.cumsum([part.columns for part in layout.parts])[:-1], axis=1)
    for part, piece in zip(layout.parts, pieces, strict=True):
        name = str(part.path[0]) if layout.names else part.name
        for i, values in enumerate(piece.T[: int(np.prod(part.shape))].astype(float)):
            own = f"{name}[{i}]" if part.shape else name
            if part.kind == "categories":
                common = np.argsort(-np.bincount(values.astype(int)), kind="stable")[:MAX_NAMES]
                for code in common.tolist():
                    label = (
                        (part.labels[code] or "missing") if part.labels else code + part.starts[i]
                    )
                    yield _Column(
                        1.0 * (values == code), f"{own} is not {label}", f"{own} is {label}", True
                    )
            elif part.dates:
                yield _Column(values, f"{own} up to", f"{own} after", epoch=part.offsets[0])
                yield _Column(piece[:, 1] + 1, f"{own}'s weekday ≤", f"{own}'s weekday >")
                yield _Column(piece[:, 2], f"{own}'s hour ≤", f"{own}'s hour >")
            elif np.isin(values, (0, 1)).all():
                yield _Column(values, f"{own} = 0", f"{own} = 1", True)
            else:
                offset = part.offsets[i] if part.offsets else 0
                own = f"{own} − {offset:,.0f}" if offset else own
                yield _Column(values, f"{own} ≤", f"{own} >")
        if part.has_gaps and part.kind == "numbers":
            yield _Column(piece[:, -1], f"{name} is known", f"{name} is missing", True)

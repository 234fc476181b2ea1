"""Sums of regression trees. Each tree is complete, so that a row's way down needs no branches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl.types import Array

DEPTH = 4
SPLITS = 2**DEPTH - 1


class Forest(NamedTuple):
    """From split i, a row goes on to 2i + 2 if its input is above the threshold, or else 2i + 1."""

    input: Array  # [trees, SPLITS]
    threshold: Array  # [trees, SPLITS]
    leaf: Array  # [trees, SPLITS + 1]
    output: Array  # [trees]: which sum each belongs to

    @classmethod
    def blank(cls, trees: int = 0) -> "Forest":
        """Every row reaches the first leaf, which is 0."""
        splits, leaves = (trees, SPLITS), (trees, SPLITS + 1)
        thresholds = np.full(splits, np.inf, np.float32)
        return cls(
            np.zeros(splits, np.int32), thresholds, np.zeros(leaves), np.zeros(trees, np.int32)
        )

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        return cls(*map(np.concatenate, zip(*forests, strict=True)))

    def add_to(self, sums: Array, inputs: Array) -> None:
        if len(self.leaf):
            from rl.models.tabular.kernel import add_leaves  # numba is slow to import

            add_leaves(by_output := sums.T.copy(), inputs.T.copy(), *self)
            sums[:] = by_output.T


class Split(NamedTuple):
    """A node of a library's own tree. A row goes to the left if its input is not above it."""

    input: int
    threshold: float
    left: "Node"
    right: "Node"


Node = Split | float  # a leaf is its value


def forest_from(roots: Sequence[Node], outputs: int) -> Forest:
    """Trees of at most `DEPTH`, which take turns at the outputs."""
    forest = Forest.blank(len(roots))
    forest.output[:] = np.arange(len(roots)) % outputs
    limits = forest.threshold.astype(float)
    waiting = [(tree, 0, root) for tree, root in enumerate(roots)]
    while waiting:
        tree, place, node = waiting.pop()
        if isinstance(node, Split):
            forest.input[tree, place], limits[tree, place] = node.input, node.threshold
            waiting += [(tree, 2 * place + 1, node.left), (tree, 2 * place + 2, node.right)]
        elif place < SPLITS:  # a blank split sends every row to the left
            waiting.append((tree, 2 * place + 1, node))
        else:
            forest.leaf[tree, place - SPLITS] = node
    # Rounding a threshold up would send the value just above it to the left.
    rounded = limits.astype(np.float32)
    lower = np.nextafter(rounded, np.float32(-np.inf))
    return forest._replace(threshold=np.where(rounded > limits, lower, rounded))

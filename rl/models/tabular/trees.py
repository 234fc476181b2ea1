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

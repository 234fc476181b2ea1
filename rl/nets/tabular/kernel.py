"""The compiled loop behind a `Forest`."""

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

DEPTH, SPLITS = 4, 15  # as in trees.py. As constants, they let the compiler unroll the descent.
TILE = 64  # rows that go down a tree together; set by hand for speed, and it changes no result


@njit(nogil=True)
def add_leaves(
    sums: Array, inputs: Array, split_on: Array, threshold: Array, leaf: Array, output: Array
) -> None:
    one = np.uint64(1)  # unsigned indices need no check for a negative value
    for first in range(0, len(inputs), TILE):
        rows, totals = inputs[first : first + TILE], sums[first : first + TILE]
        for tree in range(len(leaf)):
            columns, limits, values, own = split_on[tree], threshold[tree], leaf[tree], output[tree]
            for row in range(len(rows)):
                node = np.uint64(0)
                for _ in range(DEPTH):
                    above = rows[row, np.uint64(columns[node])] > limits[node]
                    node = node + node + one + np.uint64(above)
                totals[row, own] += values[node - np.uint64(SPLITS)]

"""The compiled loop that descends the trees of a `Forest`."""

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

SPLITS = 15  # as in trees.py
TILE = 512  # rows that go down a tree together; set by hand for speed, and it changes no result


@njit(nogil=True)
def add_leaves(
    sums: Array, inputs: Array, split_on: Array, threshold: Array, leaf: Array, output: Array
) -> None:
    """Add to [outputs, rows] sums, from [inputs, rows]. Asking every split suits SIMD."""
    places = np.empty(TILE, np.uint8)
    for first in range(0, inputs.shape[1], TILE):
        node = places[: min(TILE, inputs.shape[1] - first)]
        for tree in range(len(leaf)):
            node[:] = 0
            for split in range(SPLITS):
                values, limit = inputs[split_on[tree, split], first:], threshold[tree, split]
                here, left, right = (
                    np.uint8(split),
                    np.uint8(2 * split + 1),
                    np.uint8(2 * split + 2),
                )
                for row in range(len(node)):
                    child = right if values[row] > limit else left
                    node[row] = child if node[row] == here else node[row]
            totals, leaves = sums[output[tree], first:], leaf[tree]
            for row in range(len(node)):
                totals[row] += leaves[np.uint64(node[row]) - np.uint64(SPLITS)]

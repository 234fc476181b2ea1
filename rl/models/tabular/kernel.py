"""The compiled loops behind a `Forest`: growing one tree, and descending many."""

import numpy as np

from rl.ops.jit import njit
from rl.types import Array

SPLITS, BINS = 15, 64  # as in trees.py and inputs.py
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


@njit(nogil=True)
def grown(
    binned: Array, bins: Array, gradient: Array, hessian: Array, least: float, penalty: float
) -> tuple[Array, Array, Array]:
    """One Newton step of boosting: each split's input and last bin on the left, and the leaves.

    `bins` says how many each input has, and is 0 for one that must not be used. Each side of a
    split needs a sum of `hessian` of at least `least`.
    """
    split_on, last_left = np.zeros(SPLITS, np.int32), np.full(SPLITS, BINS, np.uint8)
    sums = np.zeros((2 * SPLITS + 1, 2))
    histograms = np.zeros((SPLITS, binned.shape[1], BINS, 2), np.float32)
    order, spare = np.arange(len(binned)), np.empty(len(binned), np.int64)
    spans = np.zeros((2 * SPLITS + 1, 2), np.int64)
    spans[0, 1], sums[0, 0], sums[0, 1] = len(binned), gradient.sum(), hessian.sum()
    used = np.flatnonzero(bins > 1).astype(np.uint64)
    _count(histograms[0], binned, order, used, gradient, hessian)
    for node in range(SPLITS):
        left, right, (start, end) = 2 * node + 1, 2 * node + 2, spans[node]
        column, cut, pull, mass = _best_split(histograms[node], bins, sums[node], least, penalty)
        split_on[node], last_left[node] = column, cut
        sums[left, 0], sums[left, 1] = pull, mass
        sums[right] = sums[node] - sums[left]
        if right >= SPLITS:
            continue
        middle, moved = start, 0
        for row in order[start:end]:
            goes_left = binned[row, column] <= cut
            order[middle] = spare[moved] = row
            middle, moved = middle + goes_left, moved + 1 - goes_left
        order[middle:end] = spare[:moved]
        spans[left, 0], spans[left, 1], spans[right, 0], spans[right, 1] = (
            start,
            middle,
            middle,
            end,
        )
        small, large = (left, right) if middle - start < moved else (right, left)
        rows = order[spans[small, 0] : spans[small, 1]]
        _count(histograms[small], binned, rows, used, gradient, hessian)
        histograms[large] = histograms[node] - histograms[small]
    return split_on, last_left, sums[SPLITS:, 0] / (sums[SPLITS:, 1] + penalty)


@njit(nogil=True)
def _count(
    histogram: Array, binned: Array, rows: Array, used: Array, gradient: Array, hessian: Array
) -> None:
    for row in rows:
        own, pull, mass = binned[row], np.float32(gradient[row]), np.float32(hessian[row])
        for column in used:
            histogram[column, own[column], 0] += pull
            histogram[column, own[column], 1] += mass


@njit(nogil=True)
def _best_split(
    histogram: Array, bins: Array, sums: Array, least: float, penalty: float
) -> tuple[int, int, float, float]:
    """The input, the bin, and the left side's sums. If no split helps, every row goes left."""
    found, best = (0, BINS, sums[0], sums[1]), sums[0] ** 2 / (sums[1] + penalty)
    for column in range(len(bins)):
        pull = mass = 0.0
        for cut in range(bins[column] - 1):
            pull, mass = pull + histogram[column, cut, 0], mass + histogram[column, cut, 1]
            if least <= mass <= sums[1] - least:
                gain = pull**2 / (mass + penalty)
                gain += (sums[0] - pull) ** 2 / (sums[1] - mass + penalty)
                if gain > best:
                    found, best = (column, cut, pull, mass), gain
    return found

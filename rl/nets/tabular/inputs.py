"""From observation rows to the inputs of linear models and of trees."""

from typing import NamedTuple

import numpy as np

from rl.data.observations import Layout
from rl.types import Array

TAIL = 0.002  # a linear model sees numbers clipped at these quantiles, so outliers cannot sway it
NAMES_FOR_TREES, MAX_FLAGS = 32, 512  # a category's commonest, and in all


class Inputs(NamedTuple):
    scaled: Array  # [n, numbers]
    positions: Array  # [n, categories]: where each name is among the one-hot inputs
    for_trees: Array  # [n, numbers + flags]


class Encoding(NamedTuple):
    scale: Array  # [4, numbers]: the least, the greatest, the centre and the spread
    starts: Array  # [categories]: where each begins among the one-hot inputs
    flags: Array  # [2, flags]: the category and the value that each input of the trees marks

    @classmethod
    def fitted(cls, layout: Layout, rows: Array) -> "Encoding":
        numbers, measured = rows[:, : layout.measured].astype(float), layout.measured
        low, high = np.quantile(numbers, [TAIL, 1 - TAIL], axis=0).reshape(2, -1)
        low, high = np.where(low < high, [low, high], [numbers.min(axis=0), numbers.max(axis=0)])
        clipped = numbers.clip(low, high)
        # A rare flag would become huge if it were scaled by its own spread.
        spread = np.maximum(clipped.std(axis=0), (high - low) / 8)
        scale = np.array([low, high, clipped.mean(axis=0), np.where(spread > 0, spread, 1)])
        flags = []
        for category, codes in enumerate(rows[:, measured:].T.astype(int)):
            counts = np.bincount(codes)
            common = np.argsort(-counts, kind="stable")[
                : 1 if len(counts) == 2 else NAMES_FOR_TREES
            ]
            flags += [(-counts[value], category, value) for value in common]
        kept = np.array(sorted(flags)[:MAX_FLAGS], np.int64).reshape(-1, 3)[:, 1:].T
        return cls(scale, measured + np.cumsum((0, *layout.counts))[:-1], kept)

    def __call__(self, rows: Array) -> Inputs:
        low, high, centre, spread = self.scale
        numbers, codes = rows[:, : len(low)], rows[:, len(low) :].astype(np.int64)
        flags = codes[:, self.flags[0]] == self.flags[1]
        for_trees = np.ascontiguousarray(np.hstack([numbers, flags], dtype=np.float32))
        return Inputs((numbers.clip(low, high) - centre) / spread, codes + self.starts, for_trees)

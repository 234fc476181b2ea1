"""From observation rows to the inputs of linear models and of trees."""

from typing import NamedTuple

import numpy as np

from rl.data.observations import Layout
from rl.types import Array

TAIL = 0.002  # a linear model sees numbers clipped at these quantiles, so outliers cannot sway it
NAMES_FOR_TREES, MAX_FLAGS = 32, 512  # a category's commonest, and in all
MAX_CODES = 6  # a column of so few whole numbers may well be a category; with more, a count
ROWS_SAMPLED = 100_000


class Inputs(NamedTuple):
    scaled: Array  # [n, numbers]
    positions: Array  # [n, categories + codes]: where each name is among the one-hot inputs
    for_trees: Array  # [n, numbers + flags]
    words: Array  # [n, places]: likewise, where each word of a text is
    tf_idf: Array  # [n, places]: and what it counts for


class Encoding(NamedTuple):
    scale: Array  # [4, numbers]: the least, the greatest, the centre and the spread
    starts: Array  # [categories + codes]: where each begins among the one-hot inputs
    flags: Array  # [2, flags]: the category and the value that each input of the trees marks
    coded: Array = np.zeros(0, np.int64)  # the numbers that also count as categories
    cuts: Array = np.zeros((0, MAX_CODES - 1))  # [codes, cuts]: between their values
    rarity: Array = np.zeros(0)  # each word's inverse document frequency, with 0 for no word
    texts: Array = np.zeros(0, np.int64)  # [places]: where each one's vocabulary begins

    @classmethod
    def fitted(cls, layout: Layout, rows: Array) -> "Encoding":
        numbers, codes, words = np.split(rows, np.cumsum([layout.measured, len(layout.counts)]), 1)
        numbers = numbers[:ROWS_SAMPLED].astype(float)
        low, high = np.quantile(numbers, [TAIL, 1 - TAIL], axis=0).reshape(2, -1)
        low, high = np.where(low < high, [low, high], [numbers.min(axis=0), numbers.max(axis=0)])
        clipped = numbers.clip(low, high)
        # A rare flag would become huge if it were scaled by its own spread.
        spread = np.maximum(clipped.std(axis=0), (high - low) / 8)
        scale = np.array([low, high, clipped.mean(axis=0), np.where(spread > 0, spread, 1)])
        coded, cuts = _codes_among(numbers)
        sizes = *layout.counts, *(np.isfinite(cuts).sum(axis=1) + 1)
        starts = layout.measured + np.cumsum((0, *sizes))[:-1]
        return cls(scale, starts, _flags(codes), coded, cuts, *_of_words(layout, words))

    def __call__(self, rows: Array) -> Inputs:
        low, high, centre, spread = self.scale
        numbers, codes, words = np.split(rows, [len(low), rows.shape[1] - len(self.texts)], axis=1)
        codes, words = codes.astype(np.int64), (words + self.texts).astype(np.int32)
        flags = codes[:, self.flags[0]] == self.flags[1]
        more = (numbers[:, self.coded, None] > self.cuts).sum(axis=2)
        tf_idf = self.rarity[words].astype(np.float32)
        tf_idf /= np.linalg.norm(tf_idf, axis=1, keepdims=True).clip(1e-9)
        return Inputs(
            (numbers.clip(low, high) - centre) / spread,
            np.hstack([codes, more]) + self.starts,
            np.ascontiguousarray(np.hstack([numbers, flags], dtype=np.float32)),
            words - len(self.rarity),  # they are the last of a model's inputs
            tf_idf,
        )


def _flags(codes: Array) -> Array:
    flags = []
    for category, own in enumerate(codes.T.astype(int)):
        counts = np.bincount(own)
        common = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else NAMES_FOR_TREES]
        flags += [(-counts[value], category, value) for value in common]
    return np.array(sorted(flags)[:MAX_FLAGS], np.int64).reshape(-1, 3)[:, 1:].T


def _codes_among(numbers: Array) -> tuple[Array, Array]:
    whole = np.flatnonzero((numbers % 1 == 0).all(axis=0))
    values = {column: np.unique(numbers[:, column]) for column in whole.tolist()}
    coded = [column for column, own in values.items() if 2 < len(own) <= MAX_CODES]
    cuts = np.full((len(coded), MAX_CODES - 1), np.inf)
    for row, own in zip(cuts, map(values.__getitem__, coded), strict=True):
        row[: len(own) - 1] = (own[1:] + own[:-1]) / 2
    return np.array(coded, np.int64), cuts


def _of_words(layout: Layout, words: Array) -> tuple[Array, Array]:
    sizes = [len(part.vocabulary) + 1 for part in layout.texts]
    firsts = np.cumsum([0, *sizes])[:-1]
    texts = np.repeat(firsts, [part.columns for part in layout.texts]).astype(np.int64)
    counts = np.bincount((words + texts).astype(np.int64).ravel(), minlength=sum(sizes))
    rarity = np.log((1 + len(words)) / (1 + counts)) + 1
    rarity[firsts] = 0
    return rarity, texts

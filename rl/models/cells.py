"""Cells of an observation space: each row belongs to the nearest of some centres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.types import Array

DISTANCES_AT_ONCE = 2**17  # they stay in the processor's cache


def as_keys(rows: Array) -> Array:
    """One sortable value for each row, which is equal only for equal rows."""
    rows = np.ascontiguousarray(rows + rows.dtype.type(0))  # adding 0 turns -0.0 into 0.0
    size = rows.shape[1] * rows.itemsize
    return rows.view(f">u{size}" if size in (1, 2, 4, 8) else f"V{size}").ravel()


@dataclass(frozen=True)
class Cells:
    """Numbers are measured in units of `spread`, and a category that differs counts as one unit."""

    centres: Array  # rows of a layout, in the order of their keys
    spread: Array  # for each leading column that is a quantity

    @classmethod
    def around(cls, rows: Array, spread: Array) -> "Cells":
        """A cell around each distinct one of these [n, columns] rows."""
        return cls(rows[np.unique(as_keys(rows), return_index=True)[1]], spread)

    def __len__(self) -> int:
        return len(self.centres)

    def exactly(self, rows: Array) -> Array:
        """[n]: the centre that equals each row, or -1."""
        keys = as_keys(rows.astype(self.centres.dtype, copy=False))
        found = np.minimum(self._keys.searchsorted(keys), len(self) - 1)
        return np.where(self._keys[found] == keys, found, -1)

    def nearest(self, rows: Array) -> Array:
        """[n]: the cell of each of [n, columns] rows."""
        size = max(32, DISTANCES_AT_ONCE // len(self))
        pieces = (rows[at : at + size] for at in range(0, max(1, len(rows)), size))
        return np.concatenate([self.distances(piece).argmin(axis=1) for piece in pieces])

    def distances(self, rows: Array) -> Array:
        """[rows, centres]: the squared distances, less a constant for each row."""
        origin, weight, bias = self.affine
        measured = len(self.spread)
        found: Array = (rows[:, :measured] - origin) @ weight
        found += bias
        for column in range(measured, rows.shape[1]):
            found += rows[:, column, None] != self.centres[:, column]
        return found

    @cached_property
    def affine(self) -> tuple[Array, Array, Array]:
        """The quantities' part of `distances` is (row - origin) @ weight + bias."""
        numbers = self.centres[:, : len(self.spread)].astype(float)
        origin = numbers.mean(axis=0)
        scaled = (numbers - origin) / self.spread
        weight = np.ascontiguousarray(-2 * (scaled / self.spread).T)
        bias = (scaled**2).sum(axis=1)
        return origin.astype(np.float32), weight.astype(np.float32), bias.astype(np.float32)

    @cached_property
    def _keys(self) -> Array:
        return as_keys(self.centres)

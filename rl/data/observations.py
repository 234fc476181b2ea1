"""Observations as flat rows, described in plain data so that a policy needs no simulator.

A row is compact: a category is one number, and an image is shrunk and cut into patches.
`expand` turns rows into network inputs.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from math import ceil, prod
from typing import Any, Literal

import numpy as np

from rl.data.columns import named_columns, numbers_in
from rl.data.dates import weekday_and_hour
from rl.data.texts import numbered_words
from rl.data.words import MISSING, as_whole_number, folded, listed
from rl.errors import InputError, Unseen
from rl.types import Array

PATCH = 4
LARGEST = np.float64(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Part:
    """One leaf of an observation."""

    kind: Literal["image", "numbers", "categories", "words"]
    shape: tuple[int, ...]
    path: tuple[str | int, ...] = ()  # keys from the whole observation down to this leaf
    starts: tuple[int, ...] = ()  # categories: the first value of each
    counts: tuple[int, ...] = ()  # categories: how many values each takes
    channels_first: bool = False
    side_limit: int = 0  # images: longer sides are shrunk to this
    is_bytes: bool = False
    labels: tuple[str, ...] = ()  # a table's category: the name of each value
    offsets: tuple[float, ...] = ()  # numbers: subtracted, so that float32 keeps large ones apart
    # The rest are for a table's columns.
    fill: float | None = None  # the value or position that stands in for a gap; None refuses gaps
    has_gaps: bool = False  # the logs had some, so a column of numbers gains one that flags them
    other: int | None = None  # the position that rare and new names share
    dates: str | None = None  # their format. The weekday and the hour are two more columns.
    zone: str | None = "UTC"  # whose clock a date is read on; None for the date's own
    spellings: tuple[str, ...] = field(default=(), compare=False)  # of labels, as logs had them
    flags: tuple[str, ...] = field(default=(), compare=False)  # the words that were read as 0 and 1
    decimal: str | None = field(default=None, compare=False)  # the mark of numbers that were text

    vocabulary: tuple[str, ...] = ()  # words: a text is the numbers of its own, from 1, and then 0s

    def centred_on(self, values: Array) -> "Part":
        """With offsets, where these values are so far from zero that float32 would blur them."""
        if self.kind != "numbers" or values.dtype.itemsize < 4 or values.dtype == np.float32:
            return self
        flat = values.reshape(len(values), -1).astype(float)
        middle = np.median(flat, axis=0).round()
        blurred = np.abs(middle) > np.clip(1000 * np.ptp(flat, axis=0), 1000, 2**23)
        blurred &= (flat.astype(np.float32) != flat).any(axis=0)
        return replace(self, offsets=tuple((middle * blurred).tolist())) if blurred.any() else self

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def column_names(self) -> list[str]:
        """As `brl export` names its columns, without its prefix for a simulator's."""
        stem = list(map(str, self.path))
        if not self.shape:
            return ["_".join(stem) or "obs"]
        return ["_".join([*stem, str(i)]) for i in range(self.columns)]

    @property
    def picture(self) -> tuple[int, int, int]:
        """For an image: its height, width and channels once it is shrunk and padded."""
        shape = (*self.shape[1:], self.shape[0]) if self.channels_first else self.shape
        height, width = (PATCH * ceil(min(side, self.side_limit) / PATCH) for side in shape[:2])
        return height, width, prod(shape[2:])

    @property
    def patches(self) -> tuple[int, int]:
        """For an image: how many patches it has, and how many values each holds."""
        height, width, channels = self.picture
        return height * width // PATCH**2, PATCH**2 * channels

    @property
    def columns(self) -> int:
        derived = 2 * bool(self.dates) + (self.has_gaps and self.kind == "numbers")
        return prod(self.patches if self.kind == "image" else self.shape) + derived

    def coded(self, cells: Array) -> Array:
        """A table's column, as a program holds it, in the form that `rows` takes."""
        if self.kind == "words":
            return numbered_words(cells.tolist(), self._word_numbers, self.columns)
        if not self.labels:
            return numbers_in(cells, self.name, self.dates, self.zone, self.decimal)
        words = cells.tolist()
        try:
            positions = {word: self._position(word) for word in dict.fromkeys(words)}
        except TypeError:
            raise InputError(f"{self.name} must be a name, and not a list or a dict.") from None
        return np.array([positions[word] for word in words])

    @cached_property
    def _word_numbers(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.vocabulary, 1)}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {folded(label): i for i, label in enumerate(self.labels)}

    @cached_property
    def _numbered(self) -> dict[int | None, int]:
        """The labels that are codes, by their number, unless two share it as 010 and 10 do."""
        numbers = list(map(as_whole_number, map(folded, self.labels)))
        uses = Counter(numbers)
        return {each: i for i, each in enumerate(numbers) if each is not None and uses[each] == 1}

    def _position(self, cell: Any) -> int:
        known, word = self._positions, folded(cell)
        if not isinstance(cell, str) and word in MISSING:
            word = ""
        # pandas writes whole numbers as 3.0 once their column has a gap, and reads NA as one.
        for spelling in word, word.removesuffix(".0"), f"{word}.0":
            if spelling in known:
                return known[spelling]
        if (number := as_whole_number(word)) in self._numbered:
            return self._numbered[number]
        if word in MISSING and (alike := sorted(MISSING & known.keys())):
            return known[alike[0]]
        if word in MISSING and self.fill is not None:
            self._warn_of_a_gap()
            return int(self.fill)
        if self.other is None:
            raise Unseen(
                f"{self.name} is {word!r}, which the logs never held. They had: "
                f"{listed(self.labels)}."
            )
        return self.other

    def _warn_of_a_gap(self) -> None:
        warnings.warn(
            f"{self.name} is missing, which it never was in the logs. Its usual value stands in.",
            stacklevel=2,
        )

    def rows(self, values: Array) -> Array:
        """[n, *shape] to [n, columns]."""
        if self.kind == "image":
            return self._image_rows(values)
        flat = values.reshape(len(values), -1)
        if self.kind == "categories":
            flat = flat - np.array(self.starts)
            if ((flat < 0) | (flat >= self.counts) | (flat % 1 != 0)).any():
                raise InputError(f"{self.name} holds a value outside its discrete space.")
        if self.kind == "numbers" and (self.fill is not None or self.dates):
            return self._table_rows(flat.astype(float))
        return flat - np.array(self.offsets) if self.offsets else flat

    def _table_rows(self, column: Array) -> Array:
        if self.dates and sum(self.offsets) > 1e8 and ((column > 0) & (column < 1e5)).any():
            raise InputError(
                f"{self.name} is a date, and holds a spreadsheet's day numbers. Format it as dates."
            )
        if (gaps := np.isnan(column)).any():
            column = np.where(gaps, self.fill or 0, column)
            if not self.has_gaps:
                self._warn_of_a_gap()
        derived = (weekday_and_hour(column) if self.dates else []) + [gaps] * self.has_gaps
        return np.hstack([column - sum(self.offsets), *derived])

    def values(self, rows: Array) -> Array:
        """The inverse of `rows`, except that an image stays as `picture` describes it."""
        if self.kind == "image":
            height, width, channels = self.picture
            grid = rows.reshape(-1, height // PATCH, width // PATCH, PATCH, PATCH, channels)
            return grid.swapaxes(2, 3).reshape(-1, *self.picture)
        if self.kind == "categories":
            rows = rows.astype(np.int64) + self.starts
        elif self.dates or self.has_gaps:
            rows = np.where(self.has_gaps & (rows[:, -1] > 0.5), np.nan, rows[:, 0])
        rows = rows + np.array(self.offsets) if self.offsets else rows
        return rows.reshape(len(rows), *self.shape)

    def _image_rows(self, values: Array) -> Array:
        images = np.moveaxis(values, 1, -1) if self.channels_first else values
        images = images.reshape(*images.shape[:3], -1)
        for axis in (1, 2):
            side = images.shape[axis]
            if side > self.side_limit:
                edges = np.linspace(0, side, self.side_limit + 1).astype(int)
                sums = np.add.reduceat(images, edges[:-1], axis=axis, dtype=np.float32)
                images = sums / np.diff(edges).reshape(-1, *[1] * (3 - axis))
        n, height, width, channels = images.shape
        images = np.pad(images, [(0, 0), (0, -height % PATCH), (0, -width % PATCH), (0, 0)])
        grid = images.reshape(n, -1, PATCH, images.shape[2] // PATCH, PATCH, channels)
        flat = grid.swapaxes(2, 3).reshape(n, -1)
        return flat.round() if self.is_bytes else flat


@dataclass(frozen=True)
class Layout:
    """The parts of an observation in column order: images, numbers, categories and texts."""

    parts: tuple[Part, ...]
    names: tuple[str, ...] = ()  # a table's columns, in the table's order

    @cached_property
    def images(self) -> tuple[tuple[int, int], ...]:
        return tuple(part.patches for part in self.parts if part.kind == "image")

    @cached_property
    def measured(self) -> int:
        """How many leading columns are quantities rather than categories."""
        return sum(part.columns for part in self.parts if part.kind in ("image", "numbers"))

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(count for part in self.parts for count in part.counts)

    @cached_property
    def texts(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.kind == "words")

    @property
    def width(self) -> int:
        return sum(part.columns for part in self.parts)

    @property
    def column_names(self) -> list[str]:
        """Those of a simulator's row, in order."""
        return [name for part in self.parts for name in part.column_names]

    def names_where(self, is_chosen: Array) -> list[str]:
        """The names of the [width] chosen columns. A table's column counts if all its own are."""
        names: list[str] = []
        for part, chosen in self.pieces(is_chosen[None]).items():
            own = chosen[0].tolist() if part.shape else [chosen.all()]
            names += compress(part.column_names, own)
        return names

    @cached_property
    def moments(self) -> list[int]:
        """The columns that hold the moment of a date, beside which are its weekday and its hour."""
        firsts = np.cumsum([0, *(part.columns for part in self.parts)]).tolist()
        return [at for at, part in zip(firsts, self.parts, strict=False) if part.dates]

    def columns_named(self, names: Sequence[str | int], key: str) -> Array:
        """[width]: which columns the setting `key` lists, each by its own name or its part's."""
        stems = ["_".join(map(str, part.path)) for part in self.parts for _ in part.column_names]
        wanted = list(map(str, names))
        for name in wanted:
            if name not in (*self.column_names, *filter(None, stems)):
                raise InputError(
                    f"{key} lists {name!r}, which is no column of the observation. Those are: "
                    f"{listed(self.column_names)}."
                )
        return np.isin(self.column_names, wanted) | np.isin(stems, wanted)

    def with_numbers(self, part: Part) -> "Layout":
        """The layout with one more part of numbers, after its other measured columns."""
        at = sum(each.kind in ("image", "numbers") for each in self.parts)
        return Layout((*self.parts[:at], part, *self.parts[at:]))

    def place_of(self, name: str) -> tuple[int, float]:
        """Where a table's column of plain numbers lies in a row, and its offset."""
        at = [folded(part.path[0]) for part in self.parts].index(folded(name))
        return sum(part.columns for part in self.parts[:at]), sum(self.parts[at].offsets)

    def column(self, rows: Array, name: str) -> Array:
        at, offset = self.place_of(name)
        return rows[:, at].astype(float) + offset

    def pieces(self, rows: Array) -> dict[Part, Array]:
        """Each part's columns."""
        ends = np.cumsum([part.columns for part in self.parts])[:-1]
        return dict(zip(self.parts, np.split(rows, ends, axis=1), strict=True))

    @classmethod
    def joined(cls, pieces: dict[Part, Array], names: tuple[str, ...]) -> tuple["Layout", Array]:
        """The layout of a table's parts, and its rows."""
        parts = sorted(pieces, key=lambda part: ("numbers", "categories", "words").index(part.kind))
        return cls(tuple(parts), names), np.hstack([pieces[part] for part in parts])

    @cached_property
    def _dtype(self) -> type:
        return np.uint8 if all(part.is_bytes for part in self.parts) else np.float32

    @property
    def inputs(self) -> int:
        return self.measured + sum(self.counts)

    def flatten(self, observations: Any, n: int) -> Array:
        """Rows for `n` observations, given as a list or stacked as a vector environment does."""
        if self.names:
            cells = named_columns(observations, self.names, n)
            observations = {p.path[0]: p.coded(cells[str(p.path[0])]) for p in self.parts}
        columns = [part.rows(_leaf(observations, part, n)) for part in self.parts]
        return np.concatenate(columns, axis=1, dtype=self._dtype, casting="unsafe")

    def centred_on(self, observations: Any, n: int) -> "Layout":
        parts = (part.centred_on(_leaf(observations, part, n)) for part in self.parts)
        return replace(self, parts=tuple(parts))

    def split(self, rows: Array) -> dict[Part, Array]:
        """Each part's values."""
        return {part: part.values(piece) for part, piece in self.pieces(rows).items()}

    def expand(self, rows: Array) -> Array:
        """Rows as float inputs, with each category one-hot."""
        inputs = np.zeros((len(rows), self.inputs), np.float32)
        inputs[:, : self.measured] = rows[:, : self.measured]
        if self.counts:
            firsts = self.measured + np.cumsum((0, *self.counts[:-1]))
            codes = rows[:, self.measured : self.measured + len(self.counts)].astype(int)
            np.put_along_axis(inputs, firsts + codes, 1, axis=1)
        return inputs


def _leaf(observations: Any, part: Part, n: int) -> Array:
    def descend(value: Any) -> Any:
        for key in part.path:
            value = value[key]
        return value

    try:
        if part.path and isinstance(observations, list | np.ndarray):
            values = np.asarray([descend(one) for one in observations])
        else:
            values = np.asarray(descend(observations))
        if values.dtype.kind not in "biuf":
            values = values.astype(np.float64)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{part.name} is missing or is not numbers ({error!r}).") from None
    if values.shape != (n, *part.shape):
        if values.shape[:1] == (n,):
            raise InputError(
                f"{part.name} has shape {values.shape[1:]}, but should have {part.shape}."
            )
        raise InputError(
            f"{part.name} has shape {values.shape}, but {n} episodes need {(n, *part.shape)}."
        )
    largest = np.maximum if part.fill is None else np.fmax  # the second passes over NaN
    if values.dtype.kind == "f" and not largest.reduce(np.abs(values), None, initial=0) <= LARGEST:
        flaws = "NaN or infinity" if part.fill is None else "infinity"
        raise InputError(f"{part.name} holds {flaws}, or a number beyond 3e38.")
    return values

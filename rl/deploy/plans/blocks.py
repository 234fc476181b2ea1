"""Some rows of the table to plan for, from a DataFrame or from a file."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rl.data.columns import named_columns, numbers_in
from rl.data.copies import copied
from rl.data.observations import Layout, Part
from rl.data.words import folded
from rl.logs.formats.cells import Cells
from rl.logs.formats.groupings import units_in
from rl.logs.formats.observed import require_columns, rows_in, taking_new_names
from rl.types import Array


class Block(ABC):
    layout: Layout

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def column_names(self) -> list[Any]: ...

    @abstractmethod
    def observed(self) -> Array:
        """The rows as the policy sees them. A name that the logs lacked is not refused."""

    @abstractmethod
    def numbers(self, name: str) -> Array: ...

    @abstractmethod
    def distinct(self, name: str) -> tuple[Array, Array]:
        """Each cell's position among the column's values, and those values."""

    @abstractmethod
    def place(self, row: int) -> str: ...

    @abstractmethod
    def _units(self, name: str) -> Array: ...

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.column_names)

    def units(self, name: str) -> Array | None:
        """Each row's unit, if the table has that column. An empty cell is a unit of its own."""
        return self._units(name) if self.has(name) else None


class FrameBlock(Block):
    def __init__(
        self,
        layout: Layout,
        frame: pd.DataFrame,
        is_named: bool,
        feature_function: Callable[[Any], Any] | None,
    ) -> None:
        self.layout = layout
        self._frame = frame
        self._observations = frame if is_named else frame.to_numpy()
        if feature_function:
            self._observations = [copied(feature_function(copied(x))) for x in self._observations]

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def column_names(self) -> list[Any]:
        return [*self._frame, *filter(None, self._frame.index.names)]

    @cached_property
    def _inputs(self) -> dict[str, Array]:
        return named_columns(self._observations, self.layout.names, len(self))

    def _cells(self, name: str) -> Array:
        holder = self._inputs if folded(name) in map(folded, self.layout.names) else self._frame
        (cells,) = named_columns(holder, [name], len(self)).values()
        return cells

    def observed(self) -> Array:
        given = self._inputs if self.layout.names else self._observations
        return taking_new_names(self.layout).flatten(given, len(self))

    def numbers(self, name: str) -> Array:
        return numbers_in(self._cells(name), f"Column '{name}'", None, None)

    def distinct(self, name: str) -> tuple[Array, Array]:
        codes, values = pd.factorize(self._cells(name), use_na_sentinel=False)
        return codes, np.asarray(values, object)

    def place(self, row: int) -> str:
        return f"Row {self._frame.index[row]}"

    def _units(self, name: str) -> Array:
        codes = pd.factorize(pd.Series(self._cells(name)).replace("", None), sort=False)[0]
        own = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
        return np.unique(own, return_inverse=True)[1]


class SheetBlock(Block):
    def __init__(self, layout: Layout, cells: Cells) -> None:
        self.layout = layout
        self.cells = cells
        require_columns(layout, cells.sheet.files[0][0], self.column_names)

    def __len__(self) -> int:
        return len(self.cells.sheet.rows)

    @property
    def column_names(self) -> list[Any]:
        return list(self.cells.sheet.names.values())

    def observed(self) -> Array:
        return rows_in(taking_new_names(self.layout), self.cells)

    def numbers(self, name: str) -> Array:
        return self.cells.numbers(folded(name))

    def distinct(self, name: str) -> tuple[Array, Array]:
        codes, words = self.cells.words(folded(name))
        return codes, np.array(words, object)

    def place(self, row: int) -> str:
        return self.cells.sheet.place(row)

    def _units(self, name: str) -> Array:
        return units_in(self.cells, folded(name), np.arange(len(self)))


class NewNames:
    """The cells, over all blocks, that hold a name which the logs lacked."""

    def __init__(self) -> None:
        self._counts = Counter[Part]()
        self._examples: dict[Part, Any] = {}

    def count(self, block: Block) -> None:
        for part in (part for part in block.layout.parts if part.labels):
            codes, values = block.distinct(str(part.path[0]))
            if (is_new := replace(part, other=-1).coded(values) < 0).any():
                self._counts[part] += int(is_new[codes].sum())
                self._examples.setdefault(part, values[is_new.argmax()])

    def notes(self, rows: int) -> list[str]:
        """Where most are new, it is more likely the wrong column, which is an error."""
        notes = []
        for part, count in self._counts.items():
            example = self._examples[part]
            own = part if count > rows / 2 else taking_new_names(Layout((part,))).parts[0]
            (position,) = own.coded(np.array([example], object))
            notes.append(
                f"In {count:,} of the rows '{part.path[0]}' is a name that the logs seldom or "
                f"never held, such as '{example}', and is planned as '{part.labels[position]}'."
            )
        return notes

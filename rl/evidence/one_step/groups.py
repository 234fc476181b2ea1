"""Readable groups of rows, from a shallow tree. Each is exactly what its text says."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from rl.data.observations import Layout, Part
from rl.types import Array

MAX_COLUMNS = 500
MAX_NAMES = 20
MAX_WORDS = 300
MOVED_BY_ROUNDING = 0.005  # the share of rows that a rounder threshold may put on the other side
TIME_UNITS = 86_400, 3_600, 60, 1


class Column(NamedTuple):
    """One thing about a row that a condition can ask."""

    name: str
    read: Callable[[Array], Array]  # from observation rows
    sides: tuple[str, str] | None = None  # the wording for no and yes, where it has no threshold
    offset: float = 0.0  # what was subtracted from its values
    is_date: bool = False
    fill: float | None = None  # the value that its gaps were given, if it has any
    is_a_name: bool = False  # it asks whether the row has one of several names


class Condition(NamedTuple):
    column: Column
    above: bool
    threshold: float  # in the user's terms

    def holds(self, rows: Array) -> Array:
        return self._holds_of(self.column.read(rows))

    def _holds_of(self, values: Any) -> Any:
        return (np.float32(values) > np.float32(self.threshold - self.column.offset)) == self.above

    def __str__(self) -> str:
        column = self.column
        if column.sides:
            return f"{column.name} {column.sides[self.above]}"
        shown = np.format_float_positional(self.threshold, trim="-")
        if column.is_date:
            shown = f"{datetime(1970, 1, 1) + timedelta(seconds=self.threshold):%Y-%m-%d %H:%M:%S}"
        takes_gaps = column.fill is not None and self._holds_of(column.fill - column.offset)
        text = f"{column.name} {'>' if self.above else '≤'} {shown.removesuffix(':00')}"
        return f"({text} or is missing)" if takes_gaps else text


class Group(NamedTuple):
    conditions: tuple[Condition, ...]

    def holds(self, rows: Array) -> Array:
        return np.all([np.ones(len(rows), bool), *(c.holds(rows) for c in self.conditions)], axis=0)

    def __str__(self) -> str:
        # Being one name already says that it is no other.
        named = {c.column.name for c in self.conditions if c.column.is_a_name and c.above}
        said = (c for c in self.conditions if c.above or c.column.name not in named)
        return " and ".join(map(str, said)) or "any values"


def groups_by(
    model: Any, layout: Layout, rows: Array, target: Array, alike: Callable[[Array], object] = id
) -> list[Group]:
    """The leaves of a scikit-learn tree. Neighbours merge where `alike` gives them one value.

    It is given which rows a leaf holds.
    """
    columns = list(_columns(layout, rows))[:MAX_COLUMNS]
    if not columns:
        return [Group(())]
    values = np.column_stack([column.read(rows) for column in columns]).astype(np.float32)
    tree = model.fit(values, target).tree_

    def below(node: int, sides: dict[tuple[int, bool], Condition]) -> list[Group]:
        whole = [
            Group(
                tuple(each for _, each in sorted(sides.items(), key=lambda s: (s[0][0], -s[0][1])))
            )
        ]
        if (i := int(tree.feature[node])) < 0:
            return whole
        threshold = _rounded(columns[i], values[:, i], float(tree.threshold[node]))
        children = (tree.children_right[node], True), (tree.children_left[node], False)
        found = [
            group
            for child, above in children
            for group in below(child, sides | {(i, above): Condition(columns[i], above, threshold)})
        ]
        held = [group.holds(rows) for group in found]
        return found if all(map(np.any, held)) and len(set(map(alike, held))) > 1 else whole

    return below(0, {})


def _rounded(column: Column, values: Array, exact: float) -> float:
    """The roundest threshold that splits nearly the same rows."""
    if column.sides:
        return 0.5
    last = float(values[values <= exact].max()) + column.offset
    if column.is_date:
        options = [unit * float(round(last / unit)) for unit in TIME_UNITS]
    else:
        options = [float(f"{last:.{digits}g}") for digits in range(1, 17)]
    sides = values > exact

    def moved(option: float) -> float:
        return float(np.mean((values > np.float32(option - column.offset)) != sides))

    return next((option for option in options if moved(option) <= MOVED_BY_ROUNDING), options[-1])


def _columns(layout: Layout, rows: Array) -> Iterator[Column]:
    first = 0
    for part, piece in layout.pieces(rows).items():
        name = str(part.path[0]) if layout.names else part.name
        if part.kind == "words":
            yield from _of_words(name, part, np.s_[first : first + part.columns])
        for i in range(int(np.prod(part.shape)) * (part.kind != "words")):
            title = f"{name}[{i}]" if part.shape else name
            kind = _of_names if part.kind == "categories" else _of_numbers
            yield from kind(title, part, i, piece[:, i], first + i)
        first += part.columns


def _at(place: int, plus: int = 0) -> Callable[[Array], Array]:
    return lambda rows: rows[:, place] + plus


def _among(places: slice, code: int) -> Callable[[Array], Array]:
    return lambda rows: (rows[:, places] == code).any(axis=1)


def _of_words(name: str, part: Part, places: slice) -> Iterator[Column]:
    for number, word in enumerate(part.vocabulary[:MAX_WORDS], 1):
        yield Column(name, _among(places, number), (f'lacks "{word}"', f'has "{word}"'))


def _of_names(name: str, part: Part, i: int, codes: Array, place: int) -> Iterator[Column]:
    for code in np.argsort(-np.bincount(codes.astype(int)), kind="stable")[:MAX_NAMES].tolist():
        if len(part.labels) == 2 and part.other is None and all(part.labels):
            yield Column(name, _at(place), (f"is {part.labels[0]}", f"is {part.labels[1]}"))
            return
        if code != part.other:
            label = (part.labels[code] or "missing") if part.labels else code + part.starts[i]
            has_it = _among(np.s_[place : place + 1], code)
            yield Column(name, has_it, (f"is not {label}", f"is {label}"), is_a_name=True)


def _of_numbers(name: str, part: Part, i: int, values: Array, place: int) -> Iterator[Column]:
    fill = part.fill if part.has_gaps else None
    offset = part.offsets[i] if part.offsets else 0.0
    if np.isin(values, (0, 1)).all() and not (part.has_gaps or offset):
        no, yes = part.flags or ("0", "1")
        yield Column(name, _at(place), (f"is {no}", f"is {yes}"))
        return
    yield Column(name, _at(place), None, offset, bool(part.dates), fill)
    if part.dates and not part.has_gaps:
        yield Column(f"{name}'s weekday (Monday is 1)", _at(place + 1, 1))
        yield Column(f"{name}'s hour", _at(place + 2))
    if part.has_gaps:
        yield Column(name, _at(place + part.columns - 1), ("is known", "is missing"))

"""The groups of a table that each have a total of their own."""

from math import isnan
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rl.data.words import MISSING, folded, listed
from rl.errors import InputError, suggestion
from rl.types import Array

if TYPE_CHECKING:
    from rl.deploy.plans.blocks import Block

MAX_GROUPS = 1_000_000


class Groups:
    """They are numbered as a table's blocks show them. Names that fold alike are one group."""

    def __init__(self, column: str, per_group: Any) -> None:
        self.column = column
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._totals: list[float] = []
        self._given: dict[str, float] | float
        if not hasattr(per_group, "items"):
            self._given = _checked(per_group, "per_group must be a number, or a dict by group")
            return
        self._given = {}
        for name, total in per_group.items():
            if _key(name) in self._given:
                raise InputError(f"per_group has two totals for '{name}'. Give it one.")
            self._given[_key(name)] = _checked(total, f"The total of '{name}' must be a number")

    @classmethod
    def of(cls, by: Any, per_group: Any) -> Self | None:
        if (by is None) != (per_group is None):
            raise InputError(
                "Give by and per_group together: the column that names each row's group, and the "
                "most that a group may spend."
            )
        if by is not None and not isinstance(by, str | int):
            raise InputError("by must be the name of one column. Join several into one.")
        return None if by is None else cls(str(by), per_group)

    @property
    def totals(self) -> Array:
        return np.array(self._totals)

    def numbered(self, block: "Block") -> Array:
        """Each row's group."""
        if not block.has(self.column):
            known = list(map(str, block.column_names))
            raise InputError(
                f"The table has no column '{self.column}' to group by."
                f"{suggestion(self.column, known)} Its columns: {listed(known, 30)}."
            )
        codes, values = block.distinct(self.column)
        keys = list(map(_key, values))
        if "" in keys:
            row = int((codes == keys.index("")).argmax())
            raise InputError(f"{block.place(row)} has no '{self.column}'. Give it a group.")
        new = {key: str(x) for key, x in zip(keys, values, strict=True) if key not in self._numbers}
        given = self._given if isinstance(self._given, dict) else dict.fromkeys(new, self._given)
        if lacking := [f"'{name}'" for key, name in new.items() if key not in given]:
            raise InputError(
                f"per_group has no total for {listed(lacking)}, in the column '{self.column}'. "
                "Give each group one."
            )
        for key, name in new.items():
            self._numbers[key] = len(self.names)
            self.names.append(name)
            self._totals.append(given[key])
        if len(self.names) > MAX_GROUPS:
            raise InputError(f"'{self.column}' names over {MAX_GROUPS:,} groups, the limit.")
        return np.array([self._numbers[key] for key in keys], np.int32)[codes]

    def check_can_be_met(self, least: Array) -> None:
        """`least` is what each group's cheapest plan costs."""
        if len(short := np.flatnonzero(least > self.totals)):
            each = (
                f"'{self.names[g]}' ({least[g]:,.10g} against {self._totals[g]:,.10g})"
                for g in short
            )
            raise InputError(
                f"The cheapest plan costs more than the total of {listed(each)}, in the column "
                f"'{self.column}'. Raise those totals, or leave some rows out."
            )


def _key(name: Any) -> str:
    """Empty for a gap. As text, NA may well be North America."""
    key = folded(name)
    return "" if not isinstance(name, str) and key in MISSING else key


def _checked(total: Any, wanted: str) -> float:
    if isinstance(total, bool) or not isinstance(total, Real) or isnan(total):
        raise InputError(f"{wanted}, not {total!r:.60}.")
    return float(total)

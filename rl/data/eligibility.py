"""`env.allowed`: the columns that say who may get each action."""

from collections.abc import Callable, Sequence

import numpy as np

from rl.data.words import listed
from rl.errors import InputError
from rl.types import Array

Numbers = Callable[[str], Array]  # a table's column, by its name
Place = Callable[[int], str]  # a row, as a message names it


def require(good: Array, values: Array, place: Place, column: str, wanted: str) -> None:
    if not good.all():
        value = values[first := int(good.argmin())]
        found = "the cell is empty" if np.isnan(value) else f"{value:g} is not {wanted}"
        raise InputError(f"{place(first)}, column '{column}': {found}. Make it {wanted}.")


def allowed_by(columns: Sequence[str], numbers: Numbers, place: Place) -> Array:
    """[rows, actions], from each action's column. An action that has none is always allowed."""
    known = {name: np.asarray(numbers(name), float) for name in dict.fromkeys(columns) if name}
    for name, values in known.items():
        require(np.isin(values, (0, 1)), values, place, name, "yes or no")
    allowed = np.column_stack(np.broadcast_arrays(*(known.get(name, 1) for name in columns))) == 1
    if not (some := allowed.any(axis=1)).all():
        names = listed(f"'{name}'" for name in known)
        raise InputError(
            f"{place(int(some.argmin()))} has no allowed action, going by the columns {names}. "
            "Allow it one, or remove the row."
        )
    return allowed

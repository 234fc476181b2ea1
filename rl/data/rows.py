"""A table's row, as the user's code is given it."""

from typing import Any

import numpy as np

from rl.data.words import folded, listed
from rl.types import Array


class Row(dict[str, Any]):
    """A table's row, read as `row["age"]`, as `row.age`, or by position as an array is."""

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return list(self.values())[key] if isinstance(key, int) else np.asarray(self)[key]
        for name, value in self.items():
            if folded(name) == folded(key):
                return value
        raise KeyError(
            f"{key}. A rule sees only the columns that a policy does, and no text: {listed(self)}"
        )

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __copy__(self) -> "Row":
        return Row(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = list(self.values())
        is_numeric = all(isinstance(value, int | float) for value in values)
        return np.array(values, dtype or (float if is_numeric else object))

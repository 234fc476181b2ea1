"""Observations for a policy that learned from a table, in the forms that programs hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rl.data.words import FLAGS, folded, listed
from rl.errors import InputError, suggestion
from rl.kinds import Array


def named_columns(observations: Any, names: Sequence[str], n: int) -> dict[str, Array]:
    """From a DataFrame, a dict of columns, a list of rows with names, or rows in column order."""
    if hasattr(observations, "keys"):
        columns = _pick(observations, names)
    elif len(rows := [_with_names(row) for row in observations]) and hasattr(rows[0], "keys"):
        columns = list(zip(*(_pick(row, names) for row in rows), strict=True))
    else:
        cells = np.asarray(rows, dtype=object)
        if len(cells) != n or cells.size != n * len(names):
            raise InputError(
                f"An observation needs the {len(names)} columns {listed(names)}, by name or in "
                f"that order, for each of {n} episodes. These have shape {cells.shape}."
            )
        columns = list(cells.reshape(n, -1).T)
    arrays = [np.asarray(column, dtype=object).ravel() for column in columns]
    return dict(zip(names, arrays, strict=True))


def numbers_in(cells: Array, name: str) -> Array:
    try:
        return np.array(
            [FLAGS.get(folded(c), c) if isinstance(c, str) else c for c in cells], float
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number ({error}).") from None


def positions_of(cells: Array, labels: Sequence[str], name: str) -> Array:
    position = {folded(label): i for i, label in enumerate(labels)}
    try:
        return np.array([position[folded(cell)] for cell in cells])
    except KeyError as error:
        raise InputError(
            f"{name} is {error}, which the logs never held. They had: {listed(labels)}."
        ) from None


def _with_names(row: Any) -> Any:
    return row._asdict() if hasattr(row, "_asdict") else row


def _pick(holder: Any, names: Sequence[str]) -> list[Any]:
    """Other keys are ignored, so that a whole row of the logs will do."""
    keys = {folded(key): key for key in holder.keys()}  # noqa: SIM118
    for name in names:
        if folded(name) not in keys:
            raise InputError(
                f"The observation has no '{name}'.{suggestion(folded(name), keys)} "
                f"This policy needs: {listed(names)}."
            )
    return [holder[keys[folded(name)]] for name in names]

"""Naming a task's costs, and giving a number for each of them.

Inside the package, costs are a vector in the order of their names. This file converts to and from
users' forms, in which one cost is a plain number with no name.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator, TypeAdapter

from rl.data.words import folded, listed
from rl.errors import InputError, suggestion

MAX_COSTS = 4
RESERVED = ("episode", "step", "action", "reward")  # columns of a table that are not costs


def as_costs(values: Any) -> tuple[float, ...]:
    return tuple(np.ravel(values).astype(float).tolist())


def plain(values: Any) -> Any:
    """Numbers or lists as users read them: a last axis of costs is left out if there is one."""
    values = np.asarray(values, float)
    return (values[..., 0] if values.shape[-1] == 1 else values).tolist()


Costs = Annotated[tuple[float, ...], BeforeValidator(as_costs), PlainSerializer(plain)]


def _checked_names(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) > MAX_COSTS:
        raise ValueError(f"it names {len(names)} costs, and the limit is {MAX_COSTS}")
    spelt = set(map(folded, names))
    if len(spelt) < len(names) or spelt & {"", *RESERVED}:
        raise ValueError(f"give each cost a name of its own, other than {listed(RESERVED)}")
    return names


def _checked_maxima(value: Any) -> Any:
    kind: Any = dict[str, float] if isinstance(value, Mapping) else float | None
    several = isinstance(value, list | tuple)
    return TypeAdapter(tuple[float, ...] if several else kind).validate_python(value)


CostNames = Annotated[tuple[str, ...], AfterValidator(_checked_names)]
Maxima = Annotated[Any, PlainValidator(_checked_maxima)]


def shown_names(names: Sequence[str]) -> tuple[str, ...]:
    """The names by which users tell the costs apart. A single cost needs none."""
    return tuple(names) if names[1:] else ()


def suffixes(names: Sequence[str]) -> list[str]:
    """What follows `cost` or `budget` in the name of each cost's column."""
    return [f".{name}" for name in shown_names(names)] or [""]


def by_cost(columns: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The same table, with a column for each cost in place of any that has two dimensions."""
    found: dict[str, Any] = {}
    for key, column in columns.items():
        ends = suffixes(names) if column.ndim == 2 else [""]
        found |= zip((key + end for end in ends), column.reshape(len(column), -1).T, strict=True)
    return found


def by_name(given: Mapping[Any, Any], names: Sequence[str], what: str) -> list[Any]:
    """The values in the order of `names`, all of which `what` must give."""
    for key in given:
        if key not in names:
            raise InputError(
                f"{what} names '{key}', which is not one of the costs.{suggestion(str(key), names)}"
                f" They are: {listed(names)}."
            )
    if missing := [name for name in names if name not in given]:
        raise InputError(f"{what} has nothing for {listed(missing)}. Give a number for each cost.")
    return [given[name] for name in names]


def one_for_each(given: Any, names: Sequence[str], what: str) -> Costs:
    """The costs that a user gave as a number, a list in order or a dict by name."""
    names = names or ("cost",)
    values = by_name(given, names, what) if isinstance(given, Mapping) else given
    if np.size(values) != len(names):
        example = ",".join(f"{name}:1" for name in names)
        raise InputError(
            f"{what} needs one number for each cost, as in {{{example}}}."
            + " Name several costs with env.costs." * (len(names) == 1)
        )
    return as_costs(values)


def described(values: Any, names: Sequence[str], digits: int = 6, separator: str = "") -> str:
    """The costs as text, such as `0.5` or `fuel 5, faults 0.2`."""
    numbers = [f"{value:{separator}.{digits}g}" for value in np.ravel(values)]
    return ", ".join(map(" ".join, zip(names, numbers, strict=True))) if numbers[1:] else numbers[0]

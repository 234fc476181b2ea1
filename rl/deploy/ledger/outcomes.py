"""Costs and rewards as users record them: a total or a list by step, by name for several costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rl.data.costs import by_name
from rl.errors import InputError

Signal = float | list[float]  # a total, or a value for each step
LARGEST = 1e50  # so that sums of squares stay finite


def checked_signal(value: Any, what: str) -> Signal:
    if type(value) is float and abs(value) < LARGEST:
        return value
    try:
        numbers = np.asarray(value)
        # Through text, so that a float32's 0.3 is the same as any other 0.3.
        numbers = (numbers.astype(str) if numbers.dtype == np.float32 else numbers).astype(float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or not numbers.size or not (np.abs(numbers) < LARGEST).all():
        raise InputError(
            f"The {what} must be a finite number, or a list of them by step, not {value!r:.80}."
        )
    signal: Signal = numbers.tolist()
    return signal


def checked_costs(cost: Any, names: Sequence[str], own_name: Sequence[str]) -> list[Signal]:
    """`names` are those of several costs. A single one may be given under its `own_name`."""
    if isinstance(cost, list | tuple) and cost and all(isinstance(c, Mapping) for c in cost):
        cost = {name: [step.get(name) for step in cost] for name in cost[0]}
    if isinstance(cost, Mapping):
        keys = names or own_name or ("cost",)
        return [checked_signal(each, "cost") for each in by_name(cost, keys, "The cost")]
    if names:
        example = ", ".join(f"{name!r}: 1" for name in names)
        raise InputError(f"This ledger has several costs, so name each, as in {{{example}}}.")
    return [checked_signal(cost, "cost")]


def total_of(signal: Signal) -> float:
    return sum(signal) if isinstance(signal, list) else signal


def check_steps(signals: list[Signal], steps: int, episode: str) -> None:
    for each in signals:
        if isinstance(each, list) and steps and len(each) != steps:
            raise InputError(
                f"Episode {episode!r} took {steps} steps, and a list has {len(each)} values. Give "
                "one for each step, or the total."
            )


def is_news(new: list[Signal], had: list[Signal] | None, episode: str, replace: bool) -> bool:
    """Whether an outcome takes the place of the one on record. A list says more than its total."""
    if had is None or replace:
        return new != had
    if not _are_alike(new, had):
        before, now = (", ".join(f"{total_of(x):.15g}" for x in each) for each in (had, new))
        raise InputError(
            f"Episode {episode!r} has {before} on record, and this says {now}. To correct it, "
            "record its whole total with replace=True."
        )
    return sum(map(np.size, new)) > sum(map(np.size, had))


def _are_alike(first: list[Signal], second: list[Signal]) -> bool:
    totals = zip(map(total_of, first), map(total_of, second), strict=True)
    return all(abs(a - b) <= 1e-9 * max(abs(a), abs(b)) for a, b in totals)

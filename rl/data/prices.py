"""`env.prices`: each action's cost, where that is known beforehand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isfinite
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BeforeValidator

from rl.data.actions import Actions
from rl.data.eligibility import Numbers, Place, require
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.types import Array

T = TypeVar("T")

PER_UNIT = "per unit"  # in place of an action's name, for the price of each unit of a dose


def _with_text_keys(prices: Any) -> Any:
    if not isinstance(prices, Mapping):
        raise ValueError("give a cost for each action, as in 'env.prices={mail:1,nothing:0}'")
    return {str(action): price for action, price in prices.items()}


def _numbers_or_columns(prices: Any) -> Any:
    is_single = isinstance(prices, int | float | str)
    found = _with_text_keys({PER_UNIT: prices} if is_single else prices)
    for action, price in found.items():
        with suppress(TypeError, ValueError):
            found[action] = price = float(price)
        if isinstance(price, float) and not isfinite(price):
            raise ValueError(f"the price of {action} must be a finite number")
    return found


def _columns(columns: Any) -> Any:
    if not isinstance(columns, Mapping):
        raise ValueError("give a column for each action, as in '{mail:opted_in,call:has_phone}'")
    return {str(action): str(column) for action, column in columns.items()}


Prices = Annotated[dict[str, float], BeforeValidator(_with_text_keys)]
TablePrices = Annotated[dict[str, float | str], BeforeValidator(_numbers_or_columns)]
ColumnsByAction = Annotated[dict[str, str], BeforeValidator(_columns)]


def check_one_source(prices: Mapping[str, Any] | None, cost: str, costs: tuple[str, ...]) -> None:
    """For the settings `env.prices`, `env.cost` and `env.costs`."""
    if prices and cost != "reported":
        raise ValueError(f"prices are costs, so leave out either env.prices or env.cost={cost}")
    if costs and cost == "none":
        raise ValueError("leave out either env.costs or env.cost=none")
    if prices and len(costs) > 1:
        raise ValueError(
            "prices give one cost, so with several env.costs leave them out, and report each cost "
            "as a column or a key of info"
        )


def by_action(actions: Actions, given: Mapping[str, T]) -> tuple[list[T | None], list[str]]:
    """What a setting gives for each action, and its names that belong to no action."""
    by_name = {_spelt(name): value for name, value in given.items()}
    names = [_spelt(actions.label(a)) for a in range(len(actions))]
    return list(map(by_name.get, names)), [name for name in given if _spelt(name) not in names]


def prices_of(actions: Actions, given: Mapping[str, T]) -> tuple[tuple[T, ...], list[str]]:
    """Each action's price, and the names that are priced but belong to no action."""
    if actions.continuous:
        raise InputError(
            "env.prices needs discrete actions, or a dose with env.episode_key=none. This task's "
            "actions are continuous, so report the cost of each step."
        )
    prices, spare = by_action(actions, given)
    if unpriced := [actions.label(a) for a, price in enumerate(prices) if price is None]:
        instead = f" It prices {listed(spare)}, which the task never takes." * bool(spare)
        raise InputError(
            f"env.prices has no price for {listed(unpriced)}.{instead} Give one for every action, "
            "with 0 for a free one."
        )
    return tuple(price for price in prices if price is not None), spare


def prices_by(prices: Sequence[float | str], numbers: Numbers, place: Place) -> Array:
    """[rows, actions], from each action's price or column of prices. One must be a column."""
    columns: dict[Any, Array] = {
        p: np.asarray(numbers(p), float) for p in prices if isinstance(p, str)
    }
    for name, values in columns.items():
        require((values >= 0) & np.isfinite(values), values, place, name, "a price of 0 or more")
    return np.column_stack(np.broadcast_arrays(*(columns.get(price, price) for price in prices)))


def _spelt(action: str) -> str:
    word = folded(action).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(word, word)

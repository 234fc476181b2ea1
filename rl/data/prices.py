"""`env.prices`: each action's cost, where that is known beforehand."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from rl.data.actions import Actions
from rl.data.words import folded, listed
from rl.errors import InputError


def _with_text_keys(prices: Any) -> Any:
    if not isinstance(prices, Mapping):
        raise ValueError("give a cost for each action, as in 'env.prices={mail:1,nothing:0}'")
    return {str(action): price for action, price in prices.items()}


Prices = Annotated[dict[str, float], BeforeValidator(_with_text_keys)]


def check_one_source(prices: Prices | None, cost: str, costs: tuple[str, ...]) -> None:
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


def prices_of(actions: Actions, given: Mapping[str, float]) -> tuple[tuple[float, ...], list[str]]:
    """Each action's price, and the names that are priced but belong to no action."""
    if actions.continuous:
        raise InputError("env.prices needs discrete actions, and this task's are continuous.")
    by_name = {_spelt(name): price for name, price in given.items()}
    names = [actions.label(a) for a in range(len(actions))]
    spare = [name for name in given if _spelt(name) not in set(map(_spelt, names))]
    if unpriced := [name for name in names if _spelt(name) not in by_name]:
        instead = f" It prices {listed(spare)}, which the task never takes." * bool(spare)
        raise InputError(
            f"env.prices has no price for {listed(unpriced)}.{instead} Give one for every action, "
            "with 0 for a free one."
        )
    return tuple(by_name[_spelt(name)] for name in names), spare


def _spelt(action: str) -> str:
    word = folded(action).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(word, word)

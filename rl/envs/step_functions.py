"""The user's functions in `env.cost` and `env.reward`, which may name the arguments they want."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rl.envs import user_code
from rl.errors import InputError

IN_ORDER = ("observation", "action", "next_observation", "info")
BY_NAME_ONLY = ("reward", "terminated", "env")


@dataclass(frozen=True)
class ByName:
    """A function that is given only what its parameters name."""

    function: Callable[..., Any]
    names: tuple[str, ...]

    def __call__(self, *in_order: Any, **by_name: Any) -> Any:
        given = dict(zip(IN_ORDER, in_order, strict=True)) | by_name
        return self.function(**{name: given.get(name) for name in self.names})


def step_function(key: str, reference: str) -> Callable[..., Any]:
    """The function that a key names. One that takes four arguments gets those of `IN_ORDER`."""
    function = user_code.load(reference)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # native code may not say
        return function
    offered = (*IN_ORDER, *BY_NAME_ONLY)
    parameters = signature.parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    required = [each.name for each in named if each.default is each.empty]
    is_by_name = set(required) <= set(offered)
    if is_by_name and set(required) & set(BY_NAME_ONLY):
        return ByName(function, tuple(required))
    try:
        signature.bind(*IN_ORDER)
    except TypeError:
        if is_by_name:
            return ByName(function, tuple(required))
        raise InputError(
            f"The function in {key} takes ({', '.join(required)}). It must take "
            f"({', '.join(IN_ORDER)}), or name some of those and of {', '.join(BY_NAME_ONLY)}."
        ) from None
    return function

"""Finding a function's state outside any instance, which episodes side by side would share."""

import inspect
from contextlib import suppress
from functools import partial
from typing import Any

from rl.policy.rules.plain import to_plain


def variables_of(function: Any) -> dict[str, Any]:
    """A copy of the plain values in its globals, closure, defaults and attributes, by name."""
    if isinstance(function, partial):
        return variables_of(function.func)
    if not inspect.isfunction(function):
        return {}
    around, found = inspect.getclosurevars(function), {}
    defaults = {k: p.default for k, p in inspect.signature(function).parameters.items()}
    for name, value in {**around.globals, **around.nonlocals, **defaults, **vars(function)}.items():
        is_object = hasattr(value, "__dict__") and not (
            inspect.ismodule(value) or inspect.isclass(value)
        )
        with suppress(TypeError):
            found[name] = to_plain(vars(value) if is_object else value)
    return found

"""numba's compiler, with its cache wherever there is a place to write one."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def njit(**options: Any) -> Callable[[F], F]:
    """A decorator like `numba.njit`, with these options."""
    options["no_cfunc_wrapper"] = True  # nothing calls them from C, and it takes time to compile

    def compiled(function: F) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install, with no home folder either
            return numba.njit(**options)(function)

    return compiled

"""Asking a family whether it has an optional protocol."""

from collections.abc import Callable
from typing import TypeVar, cast

from rl.families.base import Family

P = TypeVar("P")

# `isinstance` against a Protocol takes microseconds, so each class is asked only once.
_IMPLEMENTS: dict[tuple[type, object], bool] = {}


def offered(family: Family, protocol: Callable[..., P]) -> P | None:
    """The family itself if it implements the protocol, and otherwise None."""
    key = type(family), protocol
    if key not in _IMPLEMENTS:
        _IMPLEMENTS[key] = isinstance(family, cast(type, protocol))
    return cast(P, family) if _IMPLEMENTS[key] else None

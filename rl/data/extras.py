"""What the user's code may be given beside an observation: the latest `info`, and the `env`."""

from collections.abc import Iterable, Mapping
from typing import Any

INFO = "info"
ENV = "env"
EXTRAS = INFO, ENV

Extras = Mapping[str, Any]  # one episode's, by those names


def in_words(names: Iterable[str]) -> str:
    """Some of those names, for a message."""
    return " and ".join(f"`{name}`" for name in names)


def as_arguments(names: Iterable[str]) -> str:
    """What follows the observation in a call of `act` that gives these."""
    return "".join(f", {name}={name}" for name in names)

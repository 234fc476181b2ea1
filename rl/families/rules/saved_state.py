"""The attributes of a running rule as plain data, so that an episode can be saved and resumed."""

from inspect import isroutine
from typing import Any, NamedTuple

from rl.data.plain import to_plain
from rl.errors import InputError
from rl.families.rules import calling


class SavedState(NamedTuple):
    """A restored instance's attributes, until a step gives the `info` or `env` to make it with."""

    state: Any


def plain_state_of(running: Any, is_given_env: bool) -> Any:
    """Its attributes, less any environment that its constructor will be given again."""
    if isinstance(running, SavedState):
        return running.state
    attributes = {
        name: value
        for name, value in vars(calling.holder_of_state(running)).items()
        if not (isroutine(value) or (is_given_env and hasattr(value, "unwrapped")))
    }
    try:
        return to_plain(attributes)
    except TypeError as error:
        raise InputError(
            f"The rule's state cannot be saved ({error}). Keep it in attributes that are numbers, "
            "text, arrays, or lists, tuples, sets, deques and dicts of those."
        ) from None

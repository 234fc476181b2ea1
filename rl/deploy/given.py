"""What the caller of `act` gives, taken apart by episode."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rl.data.extras import INFO, Extras, as_arguments, in_words, info_of
from rl.errors import InputError


class Given(NamedTuple):
    """One call's arguments, as the `Observer` of a player."""

    batch: Any  # of observations
    each_extras: Sequence[Extras] | None

    def observations(self) -> list[Any]:
        return one_by_one(self.batch)

    def extras(self) -> Sequence[Extras] | None:
        return self.each_extras


def extras_for(
    needs: Sequence[str], given: Mapping[str, Any], batch_size: int | None
) -> list[Extras]:
    """Each episode's `info` and `env`, of those that are needed. One episode has no batch size."""
    if missing := [name for name in needs if given[name] is None]:
        raise InputError(
            f"This policy plays a rule that takes {in_words(missing)}. At every step, call "
            f"act(observation{as_arguments(needs)})."
        )
    columns = [_for_each_episode(name, given[name], batch_size) for name in needs]
    return [dict(zip(needs, values, strict=True)) for values in zip(*columns, strict=True)]


def _for_each_episode(name: str, value: Any, batch_size: int | None) -> Sequence[Any]:
    if batch_size is None:
        values = [value]
    elif name == INFO and isinstance(value, Mapping):
        values = [info_of(value, place, batch_size) for place in range(batch_size)]
    elif isinstance(value, list | tuple) and len(value) == batch_size:
        values = list(value)
    else:
        raise InputError(
            f"For a batch, {name} is a list with one for each episode, so {batch_size}."
        )
    if name == INFO and not all(isinstance(each, Mapping) for each in values):
        raise InputError(f"info is the dict that reset or step returned, not {value!r:.80}.")
    return values


def one_by_one(observations: Any) -> list[Any]:
    """A batch as single observations, whether it is a list, a table or stacked by key."""
    if hasattr(observations, "to_dict") and hasattr(observations, "columns"):
        return list(observations.to_dict("records"))
    if isinstance(observations, Mapping):
        columns = zip(*map(one_by_one, observations.values()), strict=True)
        return [dict(zip(observations, values, strict=True)) for values in columns]
    if isinstance(observations, tuple):
        return list(zip(*map(one_by_one, observations), strict=True))
    return list(observations)

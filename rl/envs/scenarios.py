"""The scenarios of an environment: their names, which are held out, and their order of play.

A scenario is one set of the constructor's arguments with one set of `reset`'s options. Where both
are listed, every pair is a scenario. Scenarios are numbered from 0, the options running fastest.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import lcm
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from rl.data.scenarios import Split
from rl.data.words import show
from rl.errors import InputError
from rl.ops.seeds import derive, stream
from rl.types import Array

Entry = dict[str, Any]
Order = Callable[[int, range], Array]  # from a seed and episodes' numbers to their scenarios

KEYS = "env.scenarios", "env.reset_options"
MOST_ENTRIES = 10_000  # in each list
MOST_PAIRS = 1_000_000
LEAST_HELD_OUT = 3  # fewer say next to nothing about the spread between scenarios
LEAST_SAMPLE = 2 * LEAST_HELD_OUT - 1
MOST_SHOWN = 10  # scenarios that trained, in each lap of evidence
TRAINED = -1  # in place of a unit
LONGEST_NAME = 80


class _Part(NamedTuple):
    """Some places in each of the two lists, shuffled."""

    arguments: Array
    options: Array

    @property
    def pairs(self) -> int:
        return len(self.arguments) * len(self.options)

    @property
    def units(self) -> int:
        """How many groups its scenarios form, if no two groups share an entry that varies."""
        return min((len(each) for each in self if len(each) > 1), default=1)

    def pair_at(self, turns: Array) -> tuple[Array, Array]:
        """An order that goes round all pairs, and round each list as well."""
        turns = turns % self.pairs
        shifts = turns // lcm(len(self.arguments), len(self.options))
        options = self.options[(turns + shifts) % len(self.options)]
        return self.arguments[turns % len(self.arguments)], options

    def member_of(self, units: Array, laps: Array) -> tuple[Array, Array]:
        """From lap to lap, each group goes round its own entries."""

        def within(entries: Array) -> Array:
            if len(entries) == 1:
                return entries.repeat(len(units))
            members = -((units - len(entries)) // self.units)
            return entries[units + self.units * (laps % members)]

        return within(self.arguments), within(self.options)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """The lists that a user gave. One that they left out has a single, empty entry."""

    arguments: Sequence[Entry]
    options: Sequence[Entry]
    is_world: bool = False  # there are no scenarios but these
    split_seed: int | None = None  # without it nothing learns, so evidence may use them all

    def __post_init__(self) -> None:
        if not self.is_world:  # there, an entry that is listed twice has twice the weight
            _check_no_repeats(KEYS[0], self.arguments)
            _check_no_repeats(KEYS[1], self.options)

    def __len__(self) -> int:
        return len(self.arguments) * len(self.options)

    def places(self, scenario: int) -> tuple[int, int]:
        """Where its arguments and its options are in their lists."""
        return divmod(int(scenario), len(self.options))

    def name(self, scenario: int) -> str:
        """Such as `#3 year=2019, site=north`, with the entry's place in its list, from 1."""
        entries = zip((self.arguments, self.options), self.places(scenario), strict=True)
        return "; ".join(_name(each, place) for each, place in entries if len(each) > 1)

    @cached_property
    def key(self) -> str:
        """It is the same in any process for the same lists, under any split."""
        contents = [_content(each, described) for each in (self.arguments, self.options)]
        return f"{derive(0, repr(contents)):x}"

    @property
    def is_too_few(self) -> bool:
        """Whether it is meant as a sample, and a list is too short to show anything."""
        sizes = [len(each) for each in (self.arguments, self.options) if len(each) > 1]
        least = LEAST_HELD_OUT if self.split_seed is None else LEAST_SAMPLE
        return not self.is_world and min(sizes, default=least) < least

    @property
    def is_sample(self) -> bool:
        """Whether evidence counts scenarios, and speaks of a new one."""
        return not (self.is_world or self.is_too_few)

    @property
    def is_split(self) -> bool:
        return self.is_sample and self.split_seed is not None

    @property
    def units(self) -> int:
        """How many independent units the held-out scenarios form."""
        return self._held_out.units

    @property
    def split(self) -> Split | None:
        return Split(self.key, self.split_seed or 0) if self.is_split else None

    def for_training(self, seed: int, numbers: range) -> Array:
        """The scenarios of these episodes of a seed, for learning and for every choice."""
        turns = derive(seed, "scenario") % self._trained.pairs + np.array(numbers, int)
        return self._numbered(*self._trained.pair_at(turns))

    def for_evidence(self, seed: int, numbers: range) -> Array:
        """The same for bounds and reported figures.

        Each lap of a sample plays every held-out unit, and then a few of the scenarios that
        trained. Those count in no mean. They show how bad a scenario can be.
        """
        if not self.is_sample:
            return self.for_training(seed, numbers)
        units = self.units
        shown = min(self._trained.pairs, units, MOST_SHOWN) if self.is_split else 0
        laps, slots = np.divmod(np.array(numbers, int), units + shown)
        start = derive(seed, "scenario") % units
        held_out = self._numbered(*self._held_out.member_of((start + slots) % units, laps))
        trained = self._numbered(*self._trained.pair_at(laps * shown + slots - units))
        return np.where(slots < units, held_out, trained)

    def at_random(self, seed: int, numbers: range) -> Array:
        """Independent draws from all of them, where an exact bound counts episodes."""
        return np.array([derive(seed, "scenario", each) % len(self) for each in numbers], int)

    def units_of(self, scenarios: Array) -> Array:
        """The unit of each of a sample's scenarios, or `TRAINED`."""
        side = 0 if len(self.arguments) > 1 else 1
        entries = self._held_out[side]
        units = np.full(len((self.arguments, self.options)[side]), TRAINED)
        units[entries] = np.arange(len(entries)) % self._held_out.units
        return units[np.divmod(scenarios, len(self.options))[side]]

    def _numbered(self, arguments: Array, options: Array) -> Array:
        return arguments * len(self.options) + options

    @cached_property
    def _trained(self) -> _Part:
        if not self.is_split:
            return self._shuffled
        return _Part(*(each[: max(1, len(each) // 2)] for each in self._shuffled))

    @cached_property
    def _held_out(self) -> _Part:
        if not self.is_split:
            return self._shuffled
        return _Part(*(each[len(each) // 2 :] for each in self._shuffled))

    @cached_property
    def _shuffled(self) -> _Part:
        rng = stream(self.split_seed or 0, "scenarios")
        return _Part(rng.permutation(len(self.arguments)), rng.permutation(len(self.options)))


def check_sizes(arguments: int, options: int) -> None:
    """Raise a ValueError for lists that are too long."""
    if max(arguments, options) > MOST_ENTRIES or arguments * options > MOST_PAIRS:
        raise ValueError(
            f"scenarios and reset_options have {arguments:,} and {options:,} entries. Each may "
            f"have {MOST_ENTRIES:,}, and together they may make {MOST_PAIRS:,} pairs. List a "
            "random sample of them, or draw them in reset from self.np_random"
        )


def described(value: Any) -> Any:
    """A plain value that stands for an argument. A large or foreign one is known by its type."""
    if isinstance(value, np.generic):
        return described(value.item()) if value.dtype.kind in "biufU" else str(value)
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= LONGEST_NAME:
        return [described(item) for item in value]
    if isinstance(value, PathLike) or hasattr(value, "isoformat"):
        return str(value)
    return f"<{type(value).__name__}>"


def _name(entries: Sequence[Entry], place: int) -> str:
    pairs = described(entries[place]).items()
    text = " ".join(", ".join(f"{key}={show(value)}" for key, value in pairs).split())
    text = "".join(each if each.isprintable() else "?" for each in text)  # it reaches terminals
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    return f"#{place + 1} {text}".strip()


def _check_no_repeats(key: str, entries: Sequence[Entry]) -> None:
    first_places: dict[Hashable, int] = {}
    for place, entry in enumerate(entries):
        first = first_places.setdefault(_content(entry, _identity), place)
        if first != place:
            raise InputError(
                f"In {key}, {_name(entries, place)} repeats #{first + 1}. A scenario that is "
                "listed twice could both train and judge, and would count twice. List each once."
            )


def _content(value: Any, of_others: Callable[[Any], Hashable]) -> Hashable:
    """It is equal for two values that hold the same. `of_others` gives that of all but tables."""
    if isinstance(value, Mapping):
        return tuple((str(key), _content(value[key], of_others)) for key in sorted(value, key=str))
    if isinstance(value, list | tuple):
        return tuple(_content(item, of_others) for item in value)
    if hasattr(value, "columns") and hasattr(value, "index"):  # a DataFrame
        return _content([value.to_numpy(), value.columns, value.index], of_others)
    if hasattr(type(value), "__array__") and not isinstance(value, np.generic):
        array = np.asarray(value)
        cells = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        return array.shape, sha256(cells).hexdigest()
    return of_others(value)


def _identity(value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return "object", id(value)
    return value

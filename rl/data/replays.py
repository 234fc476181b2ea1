"""Whether an episode depends on those before it, found by playing the same seeds and actions."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

import numpy as np

from rl.data.ageing import Look, ageing_causes, put_back, suspects, to_blame, trends_in
from rl.data.object_graph import State
from rl.errors import InputError
from rl.types import Array

ROUNDING = 1e-6  # the differences of a meter that runs on are rounded otherwise as it grows

Trace = list[Array]  # all the numbers of each reset and step
Play = Callable[[], Iterator[Array]]  # the same seeds and actions every time


def is_same(trace: Trace, again: Iterable[Array], most: int | None = None) -> bool:
    """It stops playing at the first difference, or after so many entries."""
    for first, second in islice(zip_longest(trace, again), most):
        if first is None or second is None or first.shape != second.shape:
            return False
        is_equal = first.tobytes() == second.tobytes()
        if not (is_equal or np.allclose(first, second, ROUNDING, 0, equal_nan=True)):
            return False
    return True


@dataclass(frozen=True)
class Replays:
    """Two plays of a user's code, and its state before, between and after them."""

    play: Play
    look: Look
    first: Trace
    second: Trace
    states: tuple[State, State, State]

    @classmethod
    def of(cls, play: Play, look: Look, check: Callable[[], None] = lambda: None) -> "Replays":
        """`check` may stop the trial after the first play."""
        young = look()
        first = list(play())
        check()
        between = look()
        second = list(play())
        return cls(play, look, first, second, (young, between, look()))

    @property
    def repeated(self) -> bool:
        return is_same(self.first, self.second)

    @property
    def trends(self) -> dict[str, object]:
        return trends_in({}, *self.states[1:])

    def causes(self, episodes: int, replay: Play, most: int | None) -> tuple[str, ...]:
        """The names of the values that change later episodes, if any do.

        A play has so many `episodes`. Each further `replay` is cut at `most` entries.
        """
        if not self.repeated:
            return self._leftovers(is_brief=most is not None)
        return ageing_causes(
            self.look, self.trends, episodes, lambda: is_same(self.first, replay(), most)
        )

    def is_repeated_by(self, play: Play) -> bool:
        """Whether a new environment plays both, so that their difference was no luck."""
        return is_same(self.first, play()) and is_same(self.second, play())

    def _leftovers(self, is_brief: bool) -> tuple[str, ...]:
        """The values that make the difference, if putting them back brings back both plays.

        A brief search blames only those that make the first difference.
        """
        young, between, _ = self.states

        def is_back(
            trace: Trace, state: State, names: Sequence[str], most: int | None = None
        ) -> bool:
            with suppress(InputError), put_back(self.look, state, names):
                return is_same(trace, self.play(), most)
            return False

        moving = self.trends
        most = self._entries_to_differ() if is_brief else None
        for names in suspects(young, between, self.look()):
            if is_back(self.first, young, names) and is_back(self.second, between, names):
                known = [name for name in names if name in young]
                known.sort(key=lambda name: name not in moving)  # the likeliest first
                return _blamed(known, lambda some: not is_back(self.first, young, some, most))
        return ()

    def _entries_to_differ(self) -> int:
        """How many entries it takes to tell the two plays apart."""
        pairs = zip(self.first, self.second, strict=False)
        return 1 + sum(1 for _ in takewhile(lambda pair: is_same([pair[0]], [pair[1]]), pairs))


def _blamed(names: Sequence[str], is_harmless: Callable[[Sequence[str]], bool]) -> tuple[str, ...]:
    """First the attributes to blame and then their values, of which a large simulator has many."""
    by_attribute: dict[str, list[str]] = {}
    for name in names:
        start = re.match(r"\w+\.\w+", name)
        by_attribute.setdefault(start[0] if start else name, []).append(name)

    def values_in(attributes: Sequence[str]) -> list[str]:
        return [name for attribute in attributes for name in by_attribute[attribute]]

    if len(by_attribute) < len(names):
        names = values_in(to_blame([*by_attribute], lambda some: is_harmless(values_in(some))))
    return to_blame(names, is_harmless)

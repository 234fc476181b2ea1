"""Families that act through other families.

A wrapper implements none of its parts' optional protocols. The function of each topic looks inside
it, so a wrapper has an ability only where one of its parts has it.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import numpy as np

from rl.families.base import Family, Situation
from rl.families.protocols import offered
from rl.types import Array

P = TypeVar("P")


@dataclass(frozen=True)
class Wrapper(Family):
    """A family made of `inner` ones. Its memory is theirs, side by side."""

    @property
    @abstractmethod
    def inner(self) -> Sequence[Family]:
        """The families that it wraps."""

    @abstractmethod
    def with_inner(self, families: Sequence[Family]) -> Self:
        """The same wrapper around others, in the order of `inner`."""

    @abstractmethod
    def inner_knob(self, index: int, knob: Array) -> Array:
        """[episodes]: the knobs under which `inner[index]` plays, in the episodes where it does."""

    @cached_property
    def nested(self) -> tuple[Family, ...]:
        """Every family inside it, at any depth."""
        found: list[Family] = []
        for family in self.inner:
            found.append(family)
            if isinstance(family, Wrapper):
                found.extend(family.nested)
        return tuple(found)

    @cached_property
    def memory_columns(self) -> dict[int, slice]:
        """Where each inner family that has a memory keeps it, by its index."""
        sizes = (family.blank_memory(1).shape[1] for family in self.inner)
        spans = enumerate(pairwise(accumulate(sizes, initial=0)))
        return {index: slice(start, end) for index, (start, end) in spans if end > start}

    def blank_memory(self, episodes: int) -> Array:
        blanks = [self.inner[index].blank_memory(episodes) for index in self.memory_columns]
        return np.hstack(blanks) if blanks else super().blank_memory(episodes)

    def inner_memory(self, index: int, memory: Array | None) -> Array | None:
        """[episodes, size]: the columns of a memory that belong to `inner[index]`, if any do."""
        if memory is None or index not in self.memory_columns:
            return None
        columns = memory[:, self.memory_columns[index]]
        if len(self.memory_columns) == 1:
            return columns
        return columns.astype(self.inner[index].blank_memory(1).dtype)

    def _share(self, index: int, now: Situation, episodes: Array) -> Situation:
        """What `inner[index]` sees of the episodes that it plays."""
        share = now.take(episodes)
        if not self.memory_columns:
            return share
        return share._replace(memory=self.inner_memory(index, share.memory))

    def _remember(self, index: int, now: Situation, episodes: Array, share: Situation) -> None:
        """Copy back the memory that `inner[index]` has updated in its share."""
        if index in self.memory_columns and now.memory is not None:
            now.memory[episodes, self.memory_columns[index]] = share.memory


def all_offering(family: Family, protocol: Callable[..., P]) -> list[P]:
    """Those that implement the protocol, of the family and of all that it wraps."""
    families = (family, *family.nested) if isinstance(family, Wrapper) else (family,)
    found = [offered(each, protocol) for each in families]
    return [each for each in found if each is not None]

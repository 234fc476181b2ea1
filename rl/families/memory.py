"""A policy's memory as JSON, for a saved actor."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from rl.families.base import Family
from rl.families.protocols import offered
from rl.families.wrappers import Wrapper
from rl.types import Array


@runtime_checkable
class SavesMemory(Protocol):
    """A family whose memory holds more than numbers."""

    def memory_as_plain(self, memory: Array) -> list[Any]:
        """A memory, [episodes, size], as values that JSON can hold."""

    def memory_from_plain(self, plain: list[Any], knob: Array) -> Array:
        """That memory again, for episodes under these knobs."""


def memory_as_plain(family: Family, memory: Array) -> list[Any]:
    """A memory, [episodes, size], as values that JSON can hold."""
    if saver := offered(family, SavesMemory):
        return saver.memory_as_plain(memory)
    if not isinstance(family, Wrapper):
        return list(memory.tolist())
    parts = [
        memory_as_plain(family.inner[index], memory[:, columns])
        for index, columns in family.memory_columns.items()
    ]
    return parts[0] if len(parts) == 1 else parts


def memory_from_plain(family: Family, plain: list[Any], knob: Array) -> Array:
    """[episodes, size]: the memory that `memory_as_plain` was given, under these knobs."""
    if saver := offered(family, SavesMemory):
        return saver.memory_from_plain(plain, knob)
    if not isinstance(family, Wrapper):
        blank = family.blank_memory(len(knob))
        return np.array(plain, blank.dtype).reshape(blank.shape)
    parts = [plain] if len(family.memory_columns) == 1 else plain
    memories = [
        memory_from_plain(family.inner[index], part, family.inner_knob(index, knob))
        for index, part in zip(family.memory_columns, parts, strict=True)
    ]
    return np.hstack(memories)

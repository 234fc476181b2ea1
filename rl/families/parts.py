"""The parts of a family whose settings come from several learners."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from rl.families.base import Family
from rl.families.protocols import offered


@runtime_checkable
class Pooled(Protocol):
    """A family whose settings are those of its members, in turn."""

    @property
    def members(self) -> Mapping[str, Family]:
        """The members, by their learners' names."""

    def owner(self, setting: int) -> tuple[str, int]:
        """The name of the member that plays a setting, and the member's number for it."""


@runtime_checkable
class TurnsKnob(Protocol):
    """A family that changes its knob during an episode."""

    turns_knob: bool


def can_be_pooled(family: Family) -> bool:
    """A pool tells its members apart by their knobs, which must therefore stay as they are."""
    return offered(family, TurnsKnob) is None


def parts_of(family: Family) -> list[Family]:
    """The families whose settings, in turn, make up this one's. Most are their own only part."""
    pool = offered(family, Pooled)
    return list(pool.members.values()) if pool else [family]


def part_at(family: Family, setting: int) -> tuple[Family, int]:
    """The part that plays a setting, and the part's number for it."""
    pool = offered(family, Pooled)
    if not pool:
        return family, setting
    name, number = pool.owner(setting)
    return pool.members[name], number


def learner_of(family: Family, setting: int) -> str | None:
    """The name of the learner behind a setting, where several were pooled."""
    pool = offered(family, Pooled)
    return pool.owner(setting)[0] if pool else None

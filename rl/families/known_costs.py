"""What is known of a setting's cost by its construction, and so needs no evidence."""

from typing import Protocol, runtime_checkable

from rl.families.base import Family
from rl.families.parts import part_at
from rl.families.protocols import offered


@runtime_checkable
class HasFreeSettings(Protocol):
    """A family in which some settings cannot have a cost."""

    def never_costs(self, setting: int) -> bool:
        """Whether this is one of them."""


@runtime_checkable
class HasCheapestSettings(Protocol):
    """A family in which some settings always take a cheapest allowed action, given prices."""

    def takes_cheapest(self, setting: int) -> bool:
        """Whether this is one of them."""


def never_costs(family: Family, setting: int) -> bool:
    """Whether the setting is sure to cost nothing."""
    part, setting = part_at(family, setting)
    known = offered(part, HasFreeSettings)
    return known is not None and known.never_costs(setting)


def takes_cheapest(family: Family, setting: int) -> bool:
    """Whether the setting is sure to take a cheapest allowed action."""
    part, setting = part_at(family, setting)
    known = offered(part, HasCheapestSettings)
    return known is not None and known.takes_cheapest(setting)

"""The network behind a setting, for those who look inside it."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from rl.families.base import Family
from rl.families.parts import part_at
from rl.families.protocols import offered
from rl.models.network import Network
from rl.types import Array

# A network, and the function from (rows, steps) to its inputs.
NetworkWithInputs = tuple[Network, Callable[[Array, Array], Array]]


@runtime_checkable
class HasNetworks(Protocol):
    """A family that acts through networks."""

    def network(self, setting: int) -> NetworkWithInputs | None:
        """The setting's network, if it has one."""


def network_of(family: Family, setting: int) -> NetworkWithInputs | None:
    """The network that chooses a setting's actions, if a single one does."""
    part, setting = part_at(family, setting)
    with_networks = offered(part, HasNetworks)
    return with_networks.network(setting) if with_networks else None

"""What a ledger needs of a policy."""

from typing import Protocol

from rl.deploy.actor import Actor
from rl.deploy.budgets import Budget
from rl.deploy.dial import Certificate
from rl.families.base import Family


class LedgerPolicy(Protocol):
    """A certified family that makes actors, as `Policy` is."""

    @property
    def family(self) -> Family:
        """The policies among which its dial chooses."""

    @property
    def certificate(self) -> Certificate:
        """The measurements behind its dial."""

    @property
    def fingerprint(self) -> str:
        """The name under which a ledger enters it."""

    def has_fingerprint(self, stored: str) -> bool:
        """Whether this release or an earlier one entered it under this name."""

    def start(self, budget: Budget, seed: int | None) -> Actor:
        """An actor at the start of an episode."""

    def restore(self, state: str) -> Actor:
        """The actor that saved this state."""

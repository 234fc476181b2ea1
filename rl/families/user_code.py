"""Families that run the user's code. It is never stored, so a loaded family is given it again."""

from typing import Any, Protocol, runtime_checkable

from rl.data.extras import EXTRAS
from rl.families.base import Family
from rl.families.protocols import offered
from rl.families.wrappers import Wrapper, all_offering


@runtime_checkable
class RunsUserCode(Protocol):
    """A family that calls the user's code with `Situation.observations`."""

    @property
    def code_name(self) -> str:
        """The name by which the user knows that code."""

    @property
    def has_code(self) -> bool:
        """Whether it has been given the code."""

    def with_code(self, code: Any) -> Family:
        """The family with the code. It refuses code that acts otherwise than the original."""


@runtime_checkable
class NeedsExtras(Protocol):
    """A family that cannot act without some of `Situation.extras`."""

    @property
    def needs(self) -> tuple[str, ...]:
        """Which of "info" and "env" it reads."""


def needs_of(family: Family) -> tuple[str, ...]:
    """Which of "info" and "env" some setting needs. Such a family cannot act on bare rows."""
    needed = {name for each in all_offering(family, NeedsExtras) for name in each.needs}
    return tuple(name for name in EXTRAS if name in needed)


def code_name(family: Family) -> str | None:
    """The name of the user's code that some of the family's settings run, if any do."""
    runners = all_offering(family, RunsUserCode)
    return runners[0].code_name if runners else None


def lacks_code(family: Family) -> bool:
    """Whether some setting cannot act until it is given the user's code."""
    return not all(runner.has_code for runner in all_offering(family, RunsUserCode))


def with_code(family: Family, code: Any) -> Family:
    """The family, with this code given to each part that runs the user's."""
    if runner := offered(family, RunsUserCode):
        return runner.with_code(code)
    if isinstance(family, Wrapper) and code_name(family):
        return family.with_inner([with_code(part, code) for part in family.inner])
    return family

"""Models of each action's outcome in a task of one step, which plans for a table need."""

from typing import NamedTuple, Protocol, runtime_checkable

from rl.families.base import Family
from rl.families.parts import parts_of
from rl.families.protocols import offered
from rl.types import Array


class Outcomes(NamedTuple):
    """Each action's reward and costs, as [rows, actions, 1 + costs]."""

    predicted: Array
    cautious: Array  # the same, but an action that the data hardly tries there looks its worst


@runtime_checkable
class ModelsOutcomes(Protocol):
    """A family that predicts what every action would bring."""

    def outcomes(self, rows: Array) -> Outcomes:
        """The predictions for rows, [rows, width]."""


@runtime_checkable
class UsesAllRows(Protocol):
    """A family whose models may have learned from the rows that evidence holds out."""

    @property
    def plans_from_all_rows(self) -> bool:
        """Whether its outcomes come from the evidence's own models of the whole log."""

    @property
    def has_seen_all_rows(self) -> bool:
        """Whether it also acts by those, so that on the log their folds must stand in for it."""


def outcomes_of(family: Family, rows: Array) -> Outcomes | None:
    """The outcomes for rows, [rows, width], according to the first part that models them."""
    for part in parts_of(family):
        if model := offered(part, ModelsOutcomes):
            return model.outcomes(rows)
    return None


def plans_from_all_rows(family: Family) -> bool:
    """Whether some part's outcomes come from models of the whole log."""
    return any(part.plans_from_all_rows for part in _using_all_rows(family))


def has_seen_all_rows(family: Family) -> bool:
    """Whether some part acts by models of the whole log."""
    return any(part.has_seen_all_rows for part in _using_all_rows(family))


def _using_all_rows(family: Family) -> list[UsesAllRows]:
    found = (offered(part, UsesAllRows) for part in parts_of(family))
    return [part for part in found if part]

"""The incumbent, which is what the user runs today, among a family's settings."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from rl.families.base import Family
from rl.families.parts import part_at, parts_of
from rl.families.protocols import offered
from rl.types import Array


@runtime_checkable
class Incumbent(Protocol):
    """A family of variants of what the user runs today."""

    @property
    def incumbent_setting(self) -> int | None:
        """The setting that plays it as the user has it, if one does."""


@runtime_checkable
class Tuned(Protocol):
    """A family whose settings are values of named parameters, which a search has found."""

    @property
    def means(self) -> Array:
        """[settings, 1 + costs]: the mean totals that the search measured."""

    def parameters_of(self, setting: int) -> dict[str, Any]:
        """The setting's parameters, as JSON holds them."""


@runtime_checkable
class Estimated(Protocol):
    """A family whose training has measured its settings."""

    @property
    def means(self) -> Array:
        """[settings, 1 + costs]: the mean totals, or an empty array if there are none."""


def training_means(family: Family) -> Array:
    """[settings, 1 + costs]: the mean totals that training measured, or NaN where it did not."""
    rows = []
    for part in parts_of(family):
        unknown = np.full((len(part.knobs), 1 + family.task.cost_count), np.nan)
        estimated = offered(part, Estimated)
        is_known = estimated is not None and estimated.means.shape == unknown.shape
        rows.append(estimated.means if estimated and is_known else unknown)
    return np.vstack(rows)


def incumbent_setting(family: Family) -> int | None:
    """The setting that plays the incumbent as the user has it, if one does."""
    first = 0
    for part in parts_of(family):
        incumbent = offered(part, Incumbent)
        if incumbent and incumbent.incumbent_setting is not None:
            return first + incumbent.incumbent_setting
        first += len(part.knobs)
    return None


def parameters_of(family: Family, setting: int) -> dict[str, Any] | None:
    """The setting's named parameters, if it has any."""
    part, setting = part_at(family, setting)
    tuned = offered(part, Tuned)
    return tuned.parameters_of(setting) if tuned else None


def tuned_means(family: Family) -> Array:
    """[settings, 1 + costs]: the mean totals that a `Tuned` family's search measured."""
    tuned = offered(family, Tuned)
    if not tuned:
        raise TypeError(f"a family of the kind '{family.kind}' was not tuned")
    return tuned.means

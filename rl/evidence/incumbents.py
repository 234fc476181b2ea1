"""What evidence reads of an incumbent, which is the family of what the user runs today."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rl.deploy.dial import Certificate
from rl.families.base import Family
from rl.families.incumbents import Tuned, incumbent_setting, parameters_of
from rl.families.protocols import offered
from rl.types import Array


@dataclass(frozen=True)
class Variants:
    """An incumbent's settings: the one that the user runs, and any that tuning has found."""

    family: Family

    @cached_property
    def as_given(self) -> int | None:
        """The setting that the user runs, if there is one."""
        return incumbent_setting(self.family)

    @cached_property
    def settings(self) -> list[int]:
        """The one that the user runs, and then any others that tuning has found."""
        if self.means is None and self.as_given is not None:
            return [self.as_given]
        return sorted(range(len(self.family.knobs)), key=lambda k: k != self.as_given)

    @cached_property
    def means(self) -> Array | None:
        """[settings, 1 + costs]: the mean totals by tuning, if it was tuned."""
        tuned = offered(self.family, Tuned)
        return tuned.means if tuned and tuned.means.size else None

    def parameters(self, settings: list[int]) -> list[dict[str, Any] | None]:
        """The named parameters of these settings, where they have any."""
        return [parameters_of(self.family, k) for k in settings]

    def on_dial(self, certificate: Certificate) -> dict[int, int]:
        """The policy's number for each of these settings that it has too.

        Only an incumbent that was tuned in the policy's run is sure to be the one that it plays.
        """
        if self.means is None:
            return {}
        parameters = self.parameters(sorted(self.settings))
        return {
            parameters.index(m.parameters): m.setting
            for m in certificate.settings
            if m.parameters in parameters
        }

"""What every kind of evidence is asked, and how it answers.

To evidence, a policy is only something that gives actions. So the source alone decides the
estimator, and with it whether a certificate can be exact.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.findings import Fault
from rl.data.summaries import Calibrated, Collected, Evaluated, PlanPoint
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.dial import Certificate, Certified
from rl.deploy.policy import Policy
from rl.families.base import Family
from rl.types import Array, Columns

TAIL = 0.025  # on each side of a 95% interval


@dataclass(frozen=True)
class Measured:
    """What some policies earn and cost, and how firmly. Each array has a row for each policy."""

    mean: Array  # [policies, 1 + costs]
    margin: Array  # one side of the mean's 95% interval, or NaN
    bound: Array  # [policies, costs]; all of them hold at once
    trusted: Array  # false where the data cannot vouch for a policy
    episodes: Array | int
    method: str = ""
    kind: Certified = "approximate"
    caveats: tuple[str, ...] = ()
    tail: Costs = (0.0,)  # the part of each bound for an endless task's cost after the horizon
    faults: tuple[Fault, ...] = ()  # those of a simulator that leave nothing to certify

    def with_free(self, free: Array) -> "Measured":
        """The same, where the marked policies are known to cost nothing."""
        known = free[:, None] & (np.arange(self.mean.shape[1]) > 0)
        mean, margin = (np.where(known, 0, each) for each in (self.mean, self.margin))
        bound = np.where(free[:, None], 0, self.bound)
        return replace(self, mean=mean, margin=margin, bound=bound, trusted=self.trusted | free)


@dataclass(frozen=True)
class CalibrationRequest:
    """What a certificate is asked to promise, and what it may spend where episodes are played."""

    confidence: float
    episodes: int | None  # over all settings; by default they follow from `data`
    data: Collected  # what the family was trained on
    brief: bool = False  # whether to take no more steps than training did
    budgets: Sequence[Costs] = ()  # those that the user named

    @property
    def alpha(self) -> float:
        """The probability that any of the certificate's bounds fails."""
        return 1 - self.confidence


@dataclass(frozen=True)
class Evidence(ABC):
    task: Task  # that of the policies, whose cost a limit may have derived
    context: Context

    @abstractmethod
    def certify(
        self, family: Family, request: CalibrationRequest
    ) -> tuple[Certificate, Calibrated]:
        """Choose the settings on the frontier, and bound their costs on other episodes."""

    def free_settings(self) -> Family | None:
        """Policies that are known to cost nothing, for a family that has none of its own."""
        return None

    def plan_curve(self, family: Family) -> tuple[PlanPoint, ...]:
        """What plans gain at rising budgets, where the family can make them."""
        return ()

    def reference_rows(self) -> Transitions | None:
        """Rows to store with a policy, against which drift is judged, if the source has any."""
        return None

    @abstractmethod
    def evaluate(
        self, policy: Policy, budgets: list[Costs], incumbent: Family | None = None
    ) -> tuple[Columns, Evaluated]:
        """What each budget buys, and the baselines and predictions that the verdict rests on.

        The `incumbent` is what the user runs today, with any settings that tuning has found.
        """

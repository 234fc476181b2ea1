"""What a policy's certificate says to expect of an episode, at each position of its dial."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import exp, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.deploy.dial import Certificate, Measurement
from rl.deploy.ledger.reserving import CostSizes
from rl.ops.linear_program import ParametricProgram
from rl.types import Array

STEP = 0.02  # aims that are closer than this share get one solution of the dial
MOST_SOLUTIONS = 10_000  # that are remembered
UNCERTIFIED_DOUBT = 0.3  # the least, as a share, of a mean that has no certified bound


class Setting(NamedTuple):
    """A position of the dial. Each list has an entry for each cost."""

    budget: list[float]
    expected: list[float]
    doubt: list[float]
    is_certified: bool


class Profile(NamedTuple):
    """One cost under one policy, before any real one is seen."""

    low: float  # the least mean on the dial
    high: float  # the greatest
    sizes: CostSizes
    random_step: float  # the mean cost of a step that explores


@dataclass(frozen=True)
class Expectations:
    """All that pacing needs of one policy. It is stored, so that a status needs no policy."""

    stored_as = "expectations"  # see rl/data/migrations.py

    fingerprint: str
    certificate: Certificate
    task: Task
    can_sit_out: bool  # some action is known to cost nothing

    @cached_property
    def _solved(self) -> dict[tuple[float, ...], Setting]:
        return {}

    @cached_property
    def _by_means(self) -> ParametricProgram:
        points = [(m.dial_reward, *self._mean(m)) for m in self.certificate.corners]
        return ParametricProgram.of(np.array(points))

    @cached_property
    def profiles(self) -> list[Profile]:
        return [self._profile(index) for index in range(self.task.cost_count)]

    def setting_for(self, aims: list[float]) -> Setting:
        """The dial by its means, since the ledger itself answers for the margin."""
        key = tuple(map(_rounded_aim, aims, self.profiles))
        if setting := self._solved.get(key):
            return setting
        certificate = self.certificate
        (weights,) = self._by_means.solve(np.array([key])).weights
        budget = weights @ np.array([m.cost_bound for m in certificate.corners])
        lottery = certificate.lottery(tuple(budget))
        expected = np.clip(sum(share * self._mean(m) for m, share in lottery), 0, None)
        doubt = np.sum([share * self._doubt(m) for m, share in lottery], axis=0)
        has_refunds = self._by_means.points[:, 1:].min() < 0
        is_certified = certificate.certified(tuple(budget)) != "no" and not has_refunds
        setting = Setting(budget.tolist(), expected.tolist(), doubt.tolist(), bool(is_certified))
        if len(self._solved) > MOST_SOLUTIONS:
            self._solved.clear()
        self._solved[key] = setting
        return setting

    def _mean(self, measured: Measurement) -> Array:
        """A ledger's costs are not discounted, as those of a certificate may be."""
        discount = self.certificate.gamma_c
        steps = self.task.horizon
        if discount == 1 or not steps:
            return np.array(measured.cost)
        return np.array(measured.cost) * steps * (1 - discount) / (1 - discount**steps)

    def _error(self, measured: Measurement) -> Array:
        """The standard error that the margin of a bound implies."""
        certificate = self.certificate
        z = -NormalDist().inv_cdf((1 - certificate.confidence) / len(certificate.settings))
        margin = np.subtract(measured.cost_bound, measured.cost) - certificate.tail
        return margin.clip(0) / max(z, 1)

    def _doubt(self, measured: Measurement) -> Array:
        mean = self._mean(measured).clip(0)
        certificate = self.certificate
        is_firm = certificate.kind != "no" and measured.trusted and certificate.gamma_c == 1
        return self._error(measured).clip(0 if is_firm else UNCERTIFIED_DOUBT * mean, mean)

    def _profile(self, index: int) -> Profile:
        corners = self.certificate.corners
        means = np.array([self._mean(m)[index] for m in corners]).clip(0)
        variances = np.array([m.episodes * self._error(m)[index] ** 2 for m in corners])
        high = float(means.max())
        # The dial's lottery between two settings adds to the noise within each.
        lottery = max(((b - a) ** 2 for a, b in pairwise(np.sort(means) ** 0.5)), default=0)
        dispersion = float(lottery + variances[means > 0].sum() / means.sum()) if high else 0.0
        largest = max(2 * dispersion, 2 * high)
        random_step = high
        # Training may have seen the plain cost, where the ledger counts what a limit derives.
        if (seen := self.certificate.costs_seen) and not self.task.risk:
            largest = max(seen.large[index], high)
            random_step = seen.random_step[index]
            if self.task.one_step or self.certificate.kind == "no":
                dispersion = seen.typical[index]
        if self.task.max_cost:
            largest = min(largest, self.task.max_cost[index])
        sizes = CostSizes(largest, min(dispersion, largest))
        return Profile(float(means.min()), high, sizes, random_step)


def _rounded_aim(aim: float, profile: Profile) -> float:
    if profile.low < aim < profile.high:
        return exp(STEP * round(log(aim) / STEP))
    return min(max(aim, profile.low), profile.high)

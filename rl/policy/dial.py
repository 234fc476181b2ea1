"""The dial: from a budget to a mixture of two knob settings, with the evidence for it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from rl.ops.mixture import upper_hull
from rl.policy.families.base import Family
from rl.types import Array

Certified = Literal["exact", "approximate", "no"]


@dataclass(frozen=True)
class Measurement:
    """What calibration found for one knob setting."""

    setting: int  # an index into the family's knobs
    label: str
    reward: float
    cost: float
    cost_bound: float
    episodes: int  # behind the bound


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, every setting's expected cost is within its bound."""

    kind: Certified
    method: str
    confidence: float
    gamma_c: float  # the discount of the cost that is bounded
    settings: tuple[Measurement, ...]
    fallback: int  # the setting played below the smallest certified budget
    gamma: float | None = None  # the discount of the rewards, where it was recorded

    @cached_property
    def smallest_budget(self) -> float:
        return min(measured.cost_bound for measured in self.settings)

    def certified(self, budget: float) -> Certified:
        return self.kind if budget >= self.smallest_budget else "no"

    @cached_property
    def corners(self) -> list[Measurement]:
        """The upper hull of (cost bound, reward)."""
        bound, reward = np.array([(m.cost_bound, m.reward) for m in self.settings]).T
        return [self.settings[j] for j in upper_hull(bound, reward)]

    def mixture(self, budget: Array) -> tuple[Array, Array, Array]:
        """Two settings for each budget, and the chance of the costlier one."""
        corners = self.corners
        settings = np.array([m.setting for m in corners])
        position = np.interp(budget, [m.cost_bound for m in corners], np.arange(len(corners)))
        low, high = (
            settings[np.floor(position).astype(int)],
            settings[np.ceil(position).astype(int)],
        )
        low[budget < self.smallest_budget] = self.fallback
        return low, high, position % 1

    def draw(self, budget: Array, uniform: Array) -> Array:
        low, high, p_high = self.mixture(budget)
        return np.where(uniform < p_high, high, low)


@dataclass(frozen=True)
class Dial:
    """A family with its certificate, which together turn a budget into a knob."""

    family: Family = field(repr=False)
    certificate: Certificate

    def certified(self, budget: float) -> Certified:
        """`exact`, `approximate` or `no`: how firmly this budget is promised."""
        return self.certificate.certified(budget)

    def knobs_for(self, budgets: Array, rng: np.random.Generator) -> Array:
        return self.family.knobs[self.certificate.draw(budgets, rng.random(len(budgets)))]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.certificate.settings).encode())
        for array in self.family.signature():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

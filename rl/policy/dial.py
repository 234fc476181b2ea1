"""The dial: from a budget to a mixture of two knob settings, with the evidence for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rl.kinds import Array
from rl.ops.mixture import upper_hull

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

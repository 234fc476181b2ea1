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
    pilot_reward: float | None = None  # from other episodes; if given, it shapes the dial
    trusted: bool = True  # false where too few logged episodes act as this setting would
    learner: str | None = field(default=None, repr=False)  # where several were pooled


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
    tail: float = 0.0  # the part of each bound that is for an endless task's cost after the horizon
    caveats: tuple[str, ...] = ()  # why it promises less than it might
    family_hash: str | None = field(default=None, compare=False)  # of the stored files it is for

    @cached_property
    def smallest_budget(self) -> float:
        return self.corners[0].cost_bound

    def certified(self, budget: float) -> Certified:
        (low,), (high,), _ = self.mixture(np.array([budget], float))
        trusted = all(m.trusted for m in self.settings if m.setting in (low, high))
        return self.kind if trusted and budget >= self.smallest_budget else "no"

    @cached_property
    def corners(self) -> list[Measurement]:
        """The upper hull of (cost bound, reward). Untrusted settings can only extend it."""

        def hull(some: list[Measurement]) -> list[Measurement]:
            rewards = [m.reward if m.pilot_reward is None else m.pilot_reward for m in some]
            bounds = [m.cost_bound for m in some]
            return [some[j] for j in upper_hull(np.array(bounds), np.array(rewards))]

        *inner, last = hull([m for m in self.settings if m.trusted] or list(self.settings))
        beyond = [m for m in self.settings if not m.trusted and m.cost_bound > last.cost_bound]
        return inner + hull([last, *beyond])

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

    def winners(self, budget: float) -> list[str]:
        """Those of several pooled learners whose settings this budget plays."""
        (low,), (high,), _ = self.mixture(np.array([budget], float))
        return sorted({m.learner for m in self.settings if m.learner and m.setting in (low, high)})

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
        settings = repr(self.certificate.settings)
        # Saved actors hold this hash, so fields that a certificate does not use must not change it.
        digest = hashlib.sha256(settings.replace(", pilot_reward=None, trusted=True", "").encode())
        for array in self.family.signature():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

"""The dial: from a budget to a mixture of knob settings, with the evidence for it.

It plays the mixture of most reward whose cost bounds are within the budget. For one cost that
linear program's solution is an upper hull, and for several it mixes one more setting than costs.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.task import Task
from rl.ops.linear_program import ParametricProgram
from rl.ops.mixture import drawn, upper_hull
from rl.policy.budgets import Budget, one_budget
from rl.policy.families.base import Family
from rl.types import Array

Certified = Literal["exact", "approximate", "no"]

# A saving of this share of a cost's range is not worth a fallback that gives up all the reward.
NEGLIGIBLE_COST = 0.005


@dataclass(frozen=True)
class Measurement:
    """What calibration found for one knob setting."""

    setting: int  # an index into the family's knobs
    label: str
    reward: float
    cost: Costs
    cost_bound: Costs
    episodes: int  # behind the bound
    pilot_reward: float | None = None  # if given, it shapes the dial in place of `reward`
    trusted: bool = True  # false where too few logged episodes act as this setting would
    learner: str | None = field(default=None, repr=False)  # where several were pooled
    sure: bool = field(default=False, repr=False)  # it cannot have a cost, whatever was measured

    @property
    def bound(self) -> float:
        """That of the first cost."""
        return self.cost_bound[0] if isinstance(self.cost_bound, tuple) else self.cost_bound

    @property
    def dial_reward(self) -> float:
        return self.reward if self.pilot_reward is None else self.pilot_reward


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
    tail: Costs = 0.0  # the part of each bound that is for an endless task's cost after the horizon
    caveats: tuple[str, ...] = ()  # why it promises less than it might
    family_hash: str | None = field(default=None, compare=False)  # of the stored files it is for
    costs: tuple[str, ...] = ()  # their names, where there are several
    risk: Risk | None = None  # with a limit on each episode, the cost here is derived from it

    def for_task(self, task: Task) -> "Certificate":
        return replace(self, costs=task.costs * (task.cost_count > 1), risk=task.risk)

    @cached_property
    def smallest_budget(self) -> float:
        """For one cost."""
        return self.corners[0].bound

    def certified(self, budget: Costs) -> Certified:
        if self.in_the_way(budget):
            return "no"
        played = [m for m, _ in self.lottery(budget)]
        if all(m.sure for m in played):
            return "exact"
        return self.kind if all(m.trusted for m in played) else "no"

    def in_the_way(self, budget: Costs) -> list[str]:
        """The costs whose bounds no mixture can keep within this budget."""
        if not self.costs:
            return ["cost"] * bool(np.less(budget, self.smallest_budget))
        (excess,) = self.programs[0].solve(np.array([budget], float)).excess
        return list(compress(self.costs, excess))

    def shadow_prices(self, budget: Costs) -> Array:
        """The reward that one more unit of each budget buys, or NaN where it cannot be met."""
        prices = self.programs[0].solve(np.array(budget, float).reshape(1, -1)).prices[0]
        return prices * (np.nan if self.in_the_way(budget) else 1)

    @cached_property
    def corners(self) -> list[Measurement]:
        """The settings that certified budgets may play, by rising reward.

        For one cost they are the upper hull of (bound, reward), which untrusted ones only extend.
        """

        def hull(some: list[Measurement]) -> list[Measurement]:
            bounds, rewards = np.array([(m.bound, m.dial_reward) for m in some]).T
            return [some[j] for j in upper_hull(bounds, rewards)]

        trusted = [m for m in self.settings if m.trusted] or list(self.settings)
        if self.costs:
            return sorted(trusted, key=lambda m: m.dial_reward)
        *inner, last = hull(trusted)
        beyond = [m for m in self.settings if not m.trusted and m.bound > last.bound]
        return inner + hull([last, *beyond])

    @cached_property
    def programs(self) -> tuple[ParametricProgram, ParametricProgram]:
        """Over the corners' bounds, and over their means for a budget that the bounds miss."""
        bounds = np.array([np.append(m.dial_reward, m.cost_bound) for m in self.corners])
        means = np.array([np.append(m.dial_reward, m.cost) for m in self.corners])
        return ParametricProgram.of(bounds), ParametricProgram.of(means, 1 / NEGLIGIBLE_COST)

    @cached_property
    def fallback_budgets(self) -> tuple[Array, Array]:
        """The means get a budget less this usual margin, but never less than their least."""
        bounds, means = (program.points[:, 1:] for program in self.programs)
        return np.median(bounds - means, axis=0), means.min(axis=0)

    def mixture(self, budget: Array) -> tuple[Array, Array, Array]:
        """For one cost: two settings for each budget, and the chance of the costlier one."""
        corners = self.corners
        settings = np.array([m.setting for m in corners])
        position = np.interp(budget, [m.bound for m in corners], np.arange(len(corners)))
        low, high = (
            settings[np.floor(position).astype(int)],
            settings[np.ceil(position).astype(int)],
        )
        low[budget < self.smallest_budget] = self.fallback
        return low, high, position % 1

    def chances(self, budgets: Array) -> Array:
        """[budgets, settings]: how often each budget plays each of `settings`."""
        if not self.costs:
            low, high, p_high = (each[:, None] for each in self.mixture(budgets))
            return (low == self._numbers) * (1 - p_high) + (high == self._numbers) * p_high
        weights, _, excess = self.programs[0].solve(budgets)
        if (missed := excess.any(axis=1)).any():
            margin, least = self.fallback_budgets
            eased = np.maximum(budgets[missed] - margin, least)
            weights[missed] = self.programs[1].solve(eased).weights
        return weights @ self.corners_among_settings

    def lottery(self, budget: Costs) -> list[tuple[Measurement, float]]:
        """The settings that this budget plays, each with its chance, by rising reward."""
        (chances,) = self.chances(np.array([budget], float)).tolist()
        played = compress(zip(self.settings, chances, strict=True), chances)
        return sorted(played, key=lambda each: each[0].dial_reward)

    def winners(self, budget: Costs) -> list[str]:
        """Those of several pooled learners whose settings this budget plays."""
        return sorted({m.learner for m, _ in self.lottery(budget) if m.learner})

    def draw(self, budget: Array, uniform: Array) -> Array:
        if self.costs:
            return self._numbers[drawn(self.chances(budget), uniform)]
        low, high, p_high = self.mixture(budget)
        return np.where(uniform < p_high, high, low)

    @cached_property
    def _numbers(self) -> Array:
        return np.array([m.setting for m in self.settings])

    @cached_property
    def corners_among_settings(self) -> Array:
        return 1.0 * (np.array([m.setting for m in self.corners])[:, None] == self._numbers)


@dataclass(frozen=True)
class Dial:
    """A family with its certificate, which together turn a budget into a knob."""

    family: Family = field(repr=False)
    certificate: Certificate

    def certified(self, budget: Budget) -> Certified:
        """`exact`, `approximate` or `no`: how firmly this budget is promised."""
        return self.certificate.certified(one_budget(budget, self.family.task.costs))

    def in_the_way(self, budget: Budget) -> list[str]:
        """The names of the costs that keep this budget from being met. Usually there are none."""
        return self.certificate.in_the_way(one_budget(budget, self.family.task.costs))

    def shadow_prices(self, budget: Budget) -> dict[str, float]:
        """By cost, the reward that one more unit of its budget would buy."""
        task = self.family.task
        prices = self.certificate.shadow_prices(one_budget(budget, task.costs))
        return dict(zip(task.costs or ("cost",), prices.tolist(), strict=True))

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

"""The dial: from a budget to a mixture of knob settings, with the evidence for it.

It plays the mixture of most reward whose cost bounds are within the budget. That is a linear
program, whose solution mixes at most one more setting than there are costs.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import gt
from typing import Any, Literal, NamedTuple

import numpy as np

from rl.data.costs import Costs
from rl.data.costs_seen import CostsSeen
from rl.data.extremes import Extremes
from rl.data.findings import Fault
from rl.data.migrations import fingerprint_until_format_3
from rl.data.risk import Risk
from rl.data.scenarios import Split
from rl.data.summaries import PlanPoint
from rl.deploy.budgets import Budget, one_budget
from rl.families.base import Family
from rl.ops.linear_program import ParametricProgram, Solution
from rl.ops.mixture import drawn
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
    parameters: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    seen: Extremes | None = field(default=None, repr=False, compare=False)  # in a simulator

    @property
    def dial_reward(self) -> float:
        """The reward by which the dial ranks it."""
        return self.reward if self.pilot_reward is None else self.pilot_reward


class Programs(NamedTuple):
    """The dial's linear programs, each over the certificate's settings."""

    trusted: ParametricProgram  # on the bounds of the trusted settings
    # Untrusted settings only extend the dial, for budgets that the richest trusted one is within.
    beyond: ParametricProgram
    richest: Array  # that one's bounds
    # A budget that the bounds miss goes by the fallbacks' means, less their usual margin, and
    # never by less than their least.
    fallback: ParametricProgram
    margin: Array
    least: Array

    def eased(self, budgets: Array | Sequence[float]) -> Array:
        """[..., costs]: what `fallback` is asked for, at budgets that the bounds miss."""
        return np.maximum(np.subtract(budgets, self.margin), self.least)


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, every setting's expected cost is within its bound."""

    stored_as = "certificate"  # see rl/data/migrations.py

    kind: Certified
    method: str
    confidence: float
    gamma_c: float  # the discount of the cost that is bounded
    settings: tuple[Measurement, ...]
    fallbacks: tuple[int, ...]  # the settings that are played where no bound is within the budget
    gamma: float | None = None  # the discount of the rewards, where it was recorded
    tail: Costs = (0.0,)  # the part of each bound for an endless task's cost after the horizon
    caveats: tuple[str, ...] = ()  # why it promises less than it might
    family_hash: str | None = field(default=None, compare=False)  # of the stored files it is for
    costs: tuple[str, ...] = ()  # the names that users see
    risk: Risk | None = None  # with a limit on each episode, the cost here is derived from it
    draws_as_listed: bool = False  # and not richest first, so that an older policy's seeds repeat
    free_actions: tuple[int, ...] = ()  # those that never had a cost in training, the best first
    costs_seen: CostsSeen | None = None
    # Of the simulated episodes of training and calibration, under any policy.
    seen: Extremes | None = field(default=None, repr=False, compare=False)
    # What the logs show that plans gain, by rising budget, where each row is a whole decision.
    plans: tuple[PlanPoint, ...] = field(default=(), repr=False, compare=False)
    faults: tuple[Fault, ...] = ()  # those of the simulator that leave nothing certified
    split: Split | None = field(default=None, repr=False)  # of a sample of scenarios

    def certified(self, budget: Costs) -> Certified:
        """How firmly this budget is promised."""
        if self.in_the_way(budget):
            return "no"
        played = [m for m, _ in self.lottery(budget)]
        if all(m.sure for m in played):
            return "exact"
        return self.kind if all(m.trusted for m in played) else "no"

    def in_the_way(self, budget: Costs) -> list[str]:
        """The costs whose bounds no mixture can keep within this budget."""
        return list(compress(self.costs or ["cost"], self.solve(np.array([budget])).excess[0]))

    def shadow_prices(self, budget: Costs) -> Array:
        """The reward that one more unit of each budget buys, or NaN where it cannot be met."""
        _, (slopes,), excess = self.solve(np.array([budget]))
        return slopes * (np.nan if excess.any() else 1)

    def lottery(self, budget: Costs) -> list[tuple[Measurement, float]]:
        """The settings that this budget plays, each with its probability, by rising reward."""
        (weights,) = self.solve(np.array([budget])).weights.tolist()
        played = compress(zip(self.settings, weights, strict=True), weights)
        return sorted(played, key=lambda each: each[0].dial_reward)

    def winners(self, budget: Costs) -> list[str]:
        """The pooled learners whose settings this budget plays."""
        return sorted({m.learner for m, _ in self.lottery(budget) if m.learner})

    def solve(self, budgets: Array) -> Solution:
        """The mixture of `settings` that each row of [n, costs] budgets plays."""
        programs = self.programs
        found = programs.trusted.solve(budgets)
        if len(programs.beyond.corners) > 1 and (at := (budgets > programs.richest).all(1)).any():
            found.weights[at], found.shadow_prices[at], _ = programs.beyond.solve(budgets[at])
        if found.excess.any():
            at = found.excess.any(axis=1)
            found.weights[at] = programs.fallback.solve(programs.eased(budgets[at])).weights
        return found

    def draw(self, budgets: Array, uniform: Array) -> Array:
        """[n]: a setting for each of [n, costs] budgets, from a uniform number for each."""
        order, numbers = self.draw_order
        return numbers[drawn(self.solve(budgets).weights[:, order], uniform)]

    def draw_one(self, budget: Sequence[float], uniform: float) -> int:
        """The same draw for a single episode, in a fraction of the time."""
        programs = self.programs
        is_beyond = len(programs.beyond.corners) > 1 and all(map(gt, budget, programs.richest))
        program = programs.beyond if is_beyond else programs.trusted
        weights, has_excess = program.solve_one(budget)
        if has_excess and not is_beyond:
            weights, _ = programs.fallback.solve_one(programs.eased(budget).tolist())
        for place in sorted(weights, key=self._draw_ranks.__getitem__):
            uniform -= weights[place]
            if uniform < 0:
                break
        return self.settings[place].setting

    @cached_property
    def _draw_ranks(self) -> list[int]:
        """For each place in `settings`, its position in `draw_order`."""
        order, _ = self.draw_order
        return list(np.argsort(order).tolist())

    @cached_property
    def draw_order(self) -> tuple[Array, Array]:
        """The places in `settings` that a rising uniform number picks, and their settings."""
        losses = [-m.dial_reward * (not self.draws_as_listed) for m in self.settings]
        order = np.argsort(losses, kind="stable")
        return order, np.array([m.setting for m in self.settings])[order]

    @cached_property
    def corners(self) -> list[Measurement]:
        """The settings that budgets within the bounds may play, by rising reward."""
        places = *self.programs.trusted.corners, *self.programs.beyond.corners[1:]
        return [self.settings[i] for i in places]

    @cached_property
    def smallest_budgets(self) -> Array:
        """For each cost, the least budget that can be certified."""
        return np.min([m.cost_bound for m in self.corners], axis=0)

    @cached_property
    def programs(self) -> Programs:
        """The linear programs, solved once for all budgets."""
        bounds = np.array([(m.dial_reward, *m.cost_bound) for m in self.settings])
        means = np.array([(m.dial_reward, *m.cost) for m in self.settings])
        is_trusted = np.array([m.trusted for m in self.settings])
        trusted = ParametricProgram.of(bounds, among=is_trusted >= is_trusted.any())
        further = (bounds > bounds[last := trusted.corners[-1]]).all(axis=1) & ~is_trusted
        further[last] = True
        falls_back = np.isin([m.setting for m in self.settings], self.fallbacks)
        return Programs(
            trusted,
            ParametricProgram.of(bounds, among=further),
            bounds[last, 1:],
            ParametricProgram.of(means, 1 / NEGLIGIBLE_COST, falls_back),
            np.median((bounds - means)[falls_back, 1:], axis=0),
            means[falls_back, 1:].min(axis=0),
        )


@dataclass(frozen=True)
class Dial:
    """A family with its certificate, which together turn a budget into a knob."""

    family: Family = field(repr=False)
    certificate: Certificate

    def certified(self, budget: Budget) -> Certified:
        """How firmly this budget is promised: `exact`, `approximate` or `no`."""
        return self.certificate.certified(one_budget(budget, self.family.task.costs))

    def in_the_way(self, budget: Budget) -> list[str]:
        """The names of the costs that keep this budget from being met. Usually there are none."""
        return self.certificate.in_the_way(one_budget(budget, self.family.task.costs))

    def shadow_prices(self, budget: Budget) -> dict[str, float]:
        """By cost, the reward that one more unit of its budget would buy."""
        task = self.family.task
        slopes = self.certificate.shadow_prices(one_budget(budget, task.costs))
        return dict(zip(task.costs or ("cost",), slopes.tolist(), strict=True))

    def knobs_for(self, budgets: Array, rng: np.random.Generator) -> Array:
        """[n]: each episode's first knob, drawn from the mixture for its budget, [n, costs]."""
        if len(budgets) == 1:
            setting = self.certificate.draw_one(budgets.tolist()[0], rng.random())
            return self._knobs[setting : setting + 1].copy()
        return self._knobs[self.certificate.draw(budgets, rng.random(len(budgets)))]

    @cached_property
    def _knobs(self) -> Array:
        return self.family.knobs

    @cached_property
    def fingerprint(self) -> str:
        """The hash by which saved actors and ledgers know their policy.

        It covers the stored numbers that decide its actions, and must be the same in any release.
        """
        digest = hashlib.sha256()
        for row in self.certificate.settings:
            numbers = row.setting, row.episodes, row.trusted, row.reward, row.dial_reward
            digest.update(np.array([*numbers, *row.cost, *row.cost_bound], "<f8").tobytes())
            digest.update(json.dumps(row.label).encode())
        for name, array in sorted(self.family.arrays().items()):
            digest.update(json.dumps([self.family.kind, name, np.size(array)]).encode())
            digest.update(np.ascontiguousarray(array, "<f8").ravel().data)
        return digest.hexdigest()[:16]

    def has_fingerprint(self, stored: str) -> bool:
        """Whether this release or an earlier one would have stored this hash for the policy."""
        return stored == self.fingerprint or stored == self._earlier_fingerprint

    @cached_property
    def _earlier_fingerprint(self) -> str:
        rows = [vars(row) for row in self.certificate.settings]
        has_cost_names = bool(self.certificate.costs)
        return fingerprint_until_format_3(
            rows, has_cost_names, self.family.kind, self.family.arrays()
        )

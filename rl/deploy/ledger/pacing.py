"""The budget of the next episode: what is left over the episodes to come, until a reserve is near.

That is divided by the running ratio of real to expected costs. The reserve covers the doubt about
costs that can no longer be made up for: those of open episodes, and of the safest setting's rest.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from math import hypot
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rl.deploy.ledger.accounts import Accounts, has_open_episodes
from rl.deploy.ledger.amounts import from_units, in_units
from rl.deploy.ledger.arrivals import DAY, HOUR
from rl.deploy.ledger.episodes import Plan
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.reserving import CostSizes, Reserve, cohorts_of, margin_for, reserve_for
from rl.deploy.ledger.terms import Terms

# These three were set by hand, on the patterns of delay in benchmarks/ledger.py.
CHANCES = 4  # that the end of a period has, in effect, to pass the total
BEYOND_THE_LARGEST = 1.2  # the next cost may be a new record
EASING = 0.2  # of the immature episodes, over which the last of the slack is spread
MEMORY_SHARE = 1 / 6  # of the period's episodes, which the ratio looks back on
LEAST_MEMORY = 50
# Before a day has passed, a nightly batch looks like a flood that will never stop. So this much
# of the total, or half of a day's share, is spent as if the episodes so far were half of the day's.
HEAD_START = 0.05
LEAST_IN_A_DAY = 30
MOST_FOR_EXPLORING = 0.5  # as a share of an episode's expected cost
DOUBT_OF_EXPLORING = 0.25  # of what training says that it costs, as a share
UNKNOWN_HORIZON = 100  # the steps in which an episode may explore, if it has no horizon


class Outlook(NamedTuple):
    """Where one cost stands."""

    spent: float
    pending: float  # expected of the open episodes
    held: float  # beyond that, in case they and the next episode cost more
    left: float  # of the total, after `spent` and `pending`
    floor: float  # what the episodes to come would cost at the safest setting
    aim: float  # what the next episode should cost, in the certificate's terms
    reserve: Reserve  # of the policy that is paced
    sizes: CostSizes


class Pacer:
    """One policy's pace at one moment. `policies` has each one that the accounts know."""

    def __init__(
        self,
        terms: Terms,
        accounts: Accounts,
        policies: Mapping[str, Expectations],
        policy: str,
        now: float,
    ) -> None:
        self.terms = terms
        self.accounts = accounts
        self.expectations = policies[policy]
        self.now = now
        self._policies = policies
        self.z = _quantile(terms.risk)
        task = self.expectations.task
        self.is_hard = terms.hard and not task.is_priced
        # Prices or reserves alone keep the total, so no margin for chance is needed.
        self.is_promised = (task.is_priced or self.is_hard) and accounts.trusts(policy)

    def without_waiting(self) -> "Pacer":
        """The pace if no episode that has yet to act ever does."""
        accounts = replace(self.accounts, last_acted=self.accounts.started)
        return Pacer(self.terms, accounts, self._policies, self.expectations.fingerprint, self.now)

    @cached_property
    def to_come(self) -> float | None:
        """The episodes that have not started, or None while nothing is known of them."""
        if self.terms.until is None:
            return max(0, (self.terms.episodes or 0) - self.accounts.started)
        return self.accounts.arrivals.expected(self.now, self.terms.until)

    @property
    def to_act(self) -> float:
        """Those of them that will not be abandoned."""
        return (self.to_come or 0) * self.accounts.acting_share

    @property
    def period(self) -> float:
        """About how many episodes it has in all."""
        return max(1, self.accounts.started + (self.to_come or 0))

    @cached_property
    def outlooks(self) -> list[Outlook]:
        return [self._outlook(index) for index in range(len(self.terms.total))]

    def plan(self, explore: float, seed: list[int]) -> Plan:
        """For the next episode."""
        profiles = self.expectations.profiles
        aims = [max(outlook.aim, 0) for outlook in self.outlooks]
        for aim, profile in zip(aims, profiles, strict=True):
            if dearest := max(profile.high, profile.random_step):
                explore = min(explore, MOST_FOR_EXPLORING * aim / dearest)
        exploring = [explore * profile.random_step for profile in profiles]
        # An episode of one step either explores or plays the dial. A longer one does both.
        on_dial = max(1 - explore, 1e-9) if self.expectations.task.one_step else 1
        setting = self.expectations.setting_for(
            [(aim - extra) / on_dial for aim, extra in zip(aims, exploring, strict=True)]
        )
        expected = zip(setting.expected, exploring, strict=True)
        doubts = zip(setting.doubt, exploring, strict=True)
        plan = Plan(
            policy=self.expectations.fingerprint,
            budget=setting.budget,
            expected=[on_dial * mean + extra for mean, extra in expected],
            doubt=[on_dial * doubt + DOUBT_OF_EXPLORING * extra for doubt, extra in doubts],
            barred=[False] * len(aims),
            seed=seed,
            explore=explore,
            is_priced=self.expectations.task.is_priced,
        ).barring(self.barred())
        if all(plan.barred):
            return plan._replace(budget=[0.0] * len(aims), explore=0.0)
        explores = any(exploring_steps(plan, self.expectations.task.horizon))
        return plan._replace(is_tested=setting.is_certified and not explores)

    def barred(self) -> list[bool]:
        """For each cost, whether there is no room for one more episode that may have it."""
        barred = [False] * len(self.terms.total)
        if self.expectations.can_sit_out and not self.is_promised:
            barred = [outlook.left < outlook.held for outlook in self.outlooks]
        if self.is_hard:
            for index, most in enumerate(self.expectations.task.max_cost or ()):
                barred[index] |= not self.can_pay(in_units(most), index)
        return barred

    def can_pay(self, units: int, index: int = 0) -> bool:
        """Whether so much more of one cost is surely within its total."""
        account = self.accounts.by_cost[index]
        used = account.spent + account.reserved
        return units <= 0 or used + units <= in_units(self.terms.total[index])

    def _sizes(self, policy: str, index: int) -> CostSizes:
        largest, dispersion = self._policies[policy].profiles[index].sizes
        if not self.expectations.task.one_step:
            # Training's long episodes may have cost far more than any will at this pace.
            mean = self.terms.total[index] / self.period
            largest = min(largest, mean + 3 * (dispersion * mean) ** 0.5 + 2 * dispersion)
        seen = self.accounts.by_cost[index].largest
        if seen <= largest:
            return CostSizes(largest, dispersion)
        # Costs that are larger than was thought are noisier too.
        return CostSizes(seen, dispersion * seen / largest if largest else seen)

    def _outlook(self, index: int) -> Outlook:
        accounts = self.accounts
        account = accounts.by_cost[index]
        fingerprint = self.expectations.fingerprint
        memory = max(LEAST_MEMORY, MEMORY_SHARE * self.period)
        reserves = {
            policy: reserve_for(
                cohorts_of(accounts, policy, index),
                accounts.started,
                self._sizes(policy, index),
                memory,
                self.z,
            )
            for policy, cohorts in account.cohorts.items()
            if policy == fingerprint or has_open_episodes(cohorts)
        }
        reserve = reserves.get(fingerprint, Reserve())
        sizes = self._sizes(fingerprint, index)
        spent = from_units(account.spent)
        pending = sum(each.pending for each in reserves.values())
        left = self.terms.total[index] - spent - pending
        safest = reserve.ratio * self.expectations.profiles[index].low
        floor = safest * self.to_act
        aim = self._even_share(index, left)
        if self.is_promised:
            held = max(0.0, from_units(account.reserved) - pending) if self.is_hard else 0.0
        else:
            margin = sum(each.ceiling for each in reserves.values()) - pending
            held = margin + BEYOND_THE_LARGEST * sizes.largest
            doubt = reserve.ratio_error / reserve.ratio
            slack = left - floor - hypot(held, margin_for(floor, doubt, sizes.dispersion, self.z))
            spread_over = min(EASING * reserve.immature, self.to_act)
            aim = min(aim, safest + slack / max(1, spread_over))
        return Outlook(spent, pending, held, left, floor, aim / reserve.ratio, reserve, sizes)

    def _even_share(self, index: int, left: float) -> float:
        """What each episode to come may cost."""
        total = self.terms.total[index]
        started = self.accounts.started
        if self.to_come == 0:  # past the period's end, what is left goes no faster than before
            return min(left, total / max(started, 1))
        share = 0.0 if self.to_come is None else left / max(self.to_act, 1)
        if self.terms.until is None:
            return share
        first = self.accounts.arrivals.first or self.now
        if self.now - first >= DAY * HOUR:
            return share
        days = max(1.0, (self.terms.until - first) / (DAY * HOUR))
        head_start = total * min(HEAD_START, 0.5 / days)
        return max(share, (head_start - (total - left)) / max(started, LEAST_IN_A_DAY))


def exploring_steps(plan: Plan, horizon: int | None) -> list[bool]:
    """Which steps act at random. Drawn beforehand, that is independent of what happens."""
    if not plan.explore:
        return []
    draws = np.random.default_rng([*plan.seed, 1]).random(horizon or UNKNOWN_HORIZON)
    return list((draws < step_probability(plan, horizon)).tolist())


def step_probability(plan: Plan, horizon: int | None) -> float:
    """Of acting at random."""
    return float(1 - (1 - plan.explore) ** (1 / (horizon or UNKNOWN_HORIZON)))


@cache
def _quantile(risk: float) -> float:
    return -NormalDist().inv_cdf(risk / CHANCES)

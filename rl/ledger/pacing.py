"""The budget of the next episode: what is left over the episodes to come, until a reserve is near.

That is divided by the running ratio of real to expected costs. The reserve covers the doubt about
costs that can no longer be made up for: those of open episodes, and of the safest setting's rest.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property
from math import exp, inf, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.ledger.accounts import Accounts, Episode, Record
from rl.ledger.terms import Terms
from rl.ops.linear_program import ParametricProgram
from rl.policy.dial import Certificate

STEP = 0.004  # aims that are closer than this share get one solution of the dial
CHANCES = 60  # that the end of a period has, in effect, to pass the total; set by hand
BEYOND_THE_LARGEST = 1.2  # the next cost may be a new record
EASING = 0.2  # of the open episodes, over which the last of the slack is spread
MOST_FOR_EXPLORING = 0.5  # as a share of an episode's expected cost
UNKNOWN_HORIZON = 100  # the steps in which an episode may explore, if it has no horizon


class Setting(NamedTuple):
    """A position of the dial."""

    budget: list[float]
    expected: list[float]
    is_certified: bool


class Outlook(NamedTuple):
    """Where one cost stands."""

    pending: float
    ratio: float
    aim: float  # what the next episode should cost, in the certificate's terms
    at_safest: float  # the sum if every episode to come plays the safest setting
    is_empty: bool  # not even one more episode is within the risk


@dataclass(frozen=True)
class Pacer:
    """All that pacing needs of one policy. It is stored, so that a status needs no policy."""

    fingerprint: str
    certificate: Certificate
    task: Task
    can_sit_out: bool  # some action is known to cost nothing
    _solved: dict[tuple[float, ...], Setting] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _by_means(self) -> ParametricProgram:
        points = [(m.dial_reward, *m.cost) for m in self.certificate.corners]
        return ParametricProgram.of(np.array(points))

    @cached_property
    def extremes(self) -> list[tuple[float, float]]:
        """For each cost, its least and its greatest mean on the dial."""
        costs = self._by_means.points[:, 1:].clip(0)
        return list(zip(costs.min(axis=0).tolist(), costs.max(axis=0).tolist(), strict=True))

    @cached_property
    def least_charge(self) -> float:
        """What an episode at known prices may have to pay, however it acts."""
        return max(0.0, self.task.least_price or 0.0) * (self.task.horizon or 0)

    def is_priced(self, accounts: Accounts) -> bool:
        return self.task.is_priced and accounts.prices_hold

    def setting_for(self, aims: list[float]) -> Setting:
        """The dial by its means, since the ledger itself answers for the margin."""
        within = (
            min(max(aim, low), high) for aim, (low, high) in zip(aims, self.extremes, strict=True)
        )
        key = tuple(
            aim if aim in ends else exp(STEP * round(log(aim) / STEP))
            for aim, ends in zip(within, self.extremes, strict=True)
        )
        if key not in self._solved:
            if len(self._solved) > 10_000:
                self._solved.clear()
            certificate, (weights,) = (
                self.certificate,
                self._by_means.solve(np.array([key])).weights,
            )
            budget = weights @ np.array([m.cost_bound for m in certificate.corners])
            expected = sum(p * np.array(m.cost) for m, p in certificate.lottery(tuple(budget)))
            is_certified = (
                certificate.certified(tuple(budget)) != "no"
                and self._by_means.points[:, 1:].min() >= 0
            )
            self._solved[key] = Setting(
                budget.tolist(), np.clip(expected, 0, None).tolist(), bool(is_certified)
            )
        return self._solved[key]

    def outlooks(self, terms: Terms, accounts: Accounts, to_come: float | None) -> list[Outlook]:
        """`to_come` counts the next episode, and is None while nothing is known of it."""
        return [self._outlook(terms, accounts, to_come, c) for c in range(len(terms.total))]

    def _outlook(self, terms: Terms, accounts: Accounts, to_come: float | None, c: int) -> Outlook:
        account, own = accounts.by_cost[c], accounts.records[self.fingerprint][c]
        (low, high), ratio = self.extremes[c], own.ratio(account.largest)
        pending = sum(
            each[c].pending * each[c].ratio(account.largest) for each in accounts.records.values()
        )
        pending = max(0.0, pending - account.charged)
        left, floor = terms.total[c] - account.spent - pending, ratio * low * (to_come or 0)
        at_safest = account.spent + pending + floor
        if to_come is None:
            return Outlook(pending, ratio, 0.0, at_safest, False)
        # Past the period's end, what is left goes no faster than it did before.
        count = (
            max(to_come, 1)
            if to_come > 0
            else max(1, left * accounts.started / (terms.total[c] or inf))
        )
        if self.is_priced(accounts):
            return Outlook(pending, ratio, left / count / ratio, at_safest, False)
        largest = account.largest or (self.task.max_cost[c] if self.task.max_cost else high)
        now, later = (
            _reserve(own, largest, unknown, terms.risk) for unknown in (pending, pending + floor)
        )
        even = left / count
        easing = ratio * low + (left - floor - later) / max(1, min(EASING * accounts.open, count))
        return Outlook(pending, ratio, min(even, easing) / max(ratio, 1e-9), at_safest, left < now)

    def next_episode(
        self,
        terms: Terms,
        accounts: Accounts,
        to_come: float | None,
        explore: float,
        seed: list[int],
    ) -> Episode:
        outlooks, is_priced = self.outlooks(terms, accounts, to_come), self.is_priced(accounts)
        budget, expected, is_certified = self.setting_for([each.aim for each in outlooks])
        nothing = [0.0] * len(budget)
        reserved, sits_out = nothing, self.can_sit_out and any(each.is_empty for each in outlooks)
        if is_priced:
            reserved = [self.least_charge]
        elif terms.hard:
            reserved = list(self.task.max_cost or ())
            sums = zip(accounts.by_cost, reserved, terms.total, strict=True)
            sits_out = not all(fits(a.spent + a.reserved, most, total) for a, most, total in sums)
        if sits_out:
            return Episode(
                self.fingerprint, nothing, nothing, nothing, seed, sits_out=True, counted=[*nothing]
            )
        for outlook, (_, high) in zip(outlooks, self.extremes, strict=True) if explore else ():
            explore = (
                min(explore, MOST_FOR_EXPLORING * max(outlook.aim, 0) / high) if high else explore
            )
        episode = Episode(
            self.fingerprint, budget, expected, [*reserved], seed, explore, counted=[*nothing]
        )
        episode.is_priced, episode.is_tested = (
            is_priced,
            is_certified and not any(self.exploring_steps(episode)),
        )
        return episode

    def exploring_steps(self, episode: Episode) -> list[bool]:
        """Which steps act at random. Drawn beforehand, that is independent of what happens."""
        if not episode.explore:
            return []
        draws = np.random.default_rng([*episode.seed, 1]).random(
            self.task.horizon or UNKNOWN_HORIZON
        )
        return list((draws < self.step_probability(episode)).tolist())

    def step_probability(self, episode: Episode) -> float:
        return float(1 - (1 - episode.explore) ** (1 / (self.task.horizon or UNKNOWN_HORIZON)))


def fits(used: float, more: float, total: float) -> bool:
    """Whether the sum stays within the total, in whatever order its parts are added."""
    is_exact = not (used * 1024 % 1 or more * 1024 % 1)
    return more <= 0 or used + more <= total * (1 if is_exact else 1 - 1e-9)


@cache
def _quantile(risk: float) -> float:
    return -NormalDist().inv_cdf(risk / CHANCES)


def _reserve(record: Record, largest: float, unknown: float, risk: float) -> float:
    """How far costs with this mean may run over it, and at least as far as one episode may."""
    dispersion, z = record.dispersion(largest), _quantile(risk)
    of_the_ratio = unknown / max(2 * record.real, dispersion, 1e-300)
    skew = dispersion * (1 + 2 * min(of_the_ratio, 1)) * (z**2 - 1) / 6
    return max(
        BEYOND_THE_LARGEST * largest,
        z * (dispersion * unknown * (1 + of_the_ratio)) ** 0.5 + skew * (unknown > 0),
    )

"""What open episodes will cost, when it is unknown why they are open.

The episodes on record are no fair sample, since dear outcomes may come late, or zeros never. But
however they are reported, the episodes of a cohort cost what was expected of them, give or take
their noise. So what is still to come is that, less what has come, as in an insurer's reserve for
claims that are not yet reported. Only mature cohorts, where little can still come, teach the ratio
of real to expected costs. The others can show only that it is higher.
"""

from math import exp, hypot, sqrt
from typing import NamedTuple

from rl.deploy.ledger.accounts import Accounts
from rl.deploy.ledger.amounts import UNITS_IN_ONE

MATURE_SHARE = 0.25  # of a cohort's expected cost, that its open episodes may hide at most
SURE_OF_A_RISE = 1.5  # standard errors, by which unfinished cohorts must pass the ratio
# The mature cohorts end at the first cost that is late, so a few of them always look cheap.
SURE_OF_A_FALL = 2.2
LEAST_DOUBT = 0.02  # of a certificate's means, as a share
LEAST_RATIO = 1e-3


class CostSizes(NamedTuple):
    largest: float  # of one episode
    dispersion: float  # the variance of an episode's cost, for each unit of its mean


class Reserve(NamedTuple):
    """For one policy and one cost."""

    ratio: float = 1.0  # of real to expected costs
    ratio_error: float = 0.0
    pending: float = 0.0  # expected of the open episodes
    ceiling: float = 0.0  # what they will not pass, within the risk
    stragglers: float = 0.0  # the part of that for mature cohorts, whose open ones may all be dear
    immature: int = 0  # episodes since the last mature cohort


class Cohort(NamedTuple):
    """Episodes that started one after another, without the requests that were abandoned."""

    first: int  # how many episodes came before
    expected: float
    doubt: float
    counted: float
    exposed: int
    at_risk: int


def reserve_for(
    cohorts: list[Cohort], started: int, sizes: CostSizes, memory: float, z: float
) -> Reserve:
    """The ratio looks back over about `memory` episodes. `z` is the risk's normal quantile."""
    mature = _mature_count(cohorts, sizes.largest)
    ratio, error = _ratio(cohorts, mature, memory, sizes.dispersion)
    dispersion = sizes.dispersion * max(1, ratio)
    pending = ceiling = mean = counted = most = 0.0
    # From the youngest, since a surplus in older cohorts cannot make up for what they still owe.
    for cohort in reversed(cohorts[mature:]):
        mean += ratio * cohort.expected
        counted += cohort.counted
        most += cohort.at_risk * sizes.largest
        margin = margin_for(mean, error / ratio, dispersion, z)
        pending = max(pending, min(mean - counted, most))
        ceiling = max(ceiling, min(mean - counted + margin, most))
    stragglers = sum(cohort.at_risk for cohort in cohorts[:mature])
    if stragglers:
        expected = sum(cohort.expected for cohort in cohorts)
        exposed = sum(cohort.exposed for cohort in cohorts)
        pending += stragglers * min(sizes.largest, ratio * expected / exposed)
    return Reserve(
        ratio=ratio,
        ratio_error=error,
        pending=pending,
        ceiling=ceiling + stragglers * sizes.largest,
        stragglers=stragglers * sizes.largest,
        immature=started - cohorts[mature].first if cohorts[mature:] else 0,
    )


def margin_for(mean: float, doubt: float, dispersion: float, z: float) -> float:
    """How far a sum of costs may pass its mean, which is itself in doubt by that share."""
    if mean <= 0:
        return 0.0
    skew = dispersion * (z**2 - 1) / 6
    return z * sqrt(dispersion * mean + (doubt * mean) ** 2) + skew


def cohorts_of(accounts: Accounts, policy: str, index: int) -> list[Cohort]:
    """Those of one policy and one cost, the oldest first."""
    sums = accounts.by_cost[index].cohorts.get(policy, {})
    is_trusted = accounts.trusts(policy)
    cohorts = []
    for place in sorted(sums, key=int):
        expected, doubt, counted, waiting_expected, waiting, *counts = sums[place]
        exposed, at_risk = counts[:2] if is_trusted else counts[2:]
        first = int(place) * accounts.cohort_size
        if waiting:
            # An episode that a later one has overtaken holds nothing. It is checked if it acts.
            last = min(first + accounts.cohort_size, accounts.started)
            live = min(waiting, max(0, last - accounts.last_acted))
            kept = expected - waiting_expected * (waiting - live) // waiting
            doubt = doubt * kept // (expected or 1)
            expected = kept
            exposed += live
            at_risk += live
        amounts = expected / UNITS_IN_ONE, doubt / UNITS_IN_ONE, counted / UNITS_IN_ONE
        cohorts.append(Cohort(first, *amounts, exposed, at_risk))
    return cohorts


def _mature_count(cohorts: list[Cohort], largest: float) -> int:
    """How many of the first cohorts can hide little, taken together."""
    mature = 0
    slack = 0.0
    for count, cohort in enumerate(cohorts, 1):
        slack += MATURE_SHARE * cohort.expected - cohort.at_risk * largest
        if slack >= 0:
            mature = count
            slack = 0.0
    return mature


def _ratio(
    cohorts: list[Cohort], mature: int, memory: float, dispersion: float
) -> tuple[float, float]:
    """The ratio of real to expected costs, and its standard error."""
    whole = sum(cohort.expected for cohort in cohorts)
    if not whole:
        return 1.0, 0.0
    doubt = max(sum(cohort.doubt for cohort in cohorts) / whole, LEAST_DOUBT)
    best = (1.0, doubt)
    expected = counted = variance = exposed = at_risk = 0.0
    for count, cohort in enumerate(cohorts, 1):
        weight = exp((cohort.first - cohorts[-1].first) / memory)  # earlier cohorts fade
        expected += weight * cohort.expected
        counted += weight * cohort.counted
        variance += weight**2 * cohort.expected * dispersion
        exposed += weight * cohort.exposed
        at_risk += weight * cohort.at_risk
        if count < mature or not expected:
            continue
        seen = max(counted, 0) / expected
        error = max(seen, 1) * sqrt(variance) / expected
        if count == mature:
            open_share = min(at_risk / exposed, 0.5) if at_risk else 0.0
            best = _shrunk(seen / (1 - open_share), hypot(error, seen * open_share / 2), doubt)
        elif seen - SURE_OF_A_RISE * error > best[0]:
            best = max(best, _shrunk(seen, error, doubt))
    return max(best[0], LEAST_RATIO), best[1]


def _shrunk(seen: float, error: float, doubt: float) -> tuple[float, float]:
    """A ratio drawn towards the certificate's 1, and the less so the more it contradicts that."""
    by_chance = error * (SURE_OF_A_FALL if seen < 1 else 1)
    prior_variance = doubt**2 + max(0.0, (seen - 1) ** 2 - by_chance**2)
    trust = prior_variance / (prior_variance + error**2)
    return 1 + trust * (seen - 1), error * sqrt(trust)

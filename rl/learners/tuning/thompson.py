"""Searching parameters with few episodes, by Thompson sampling from a surrogate of each total.

A candidate may get a single episode, since the surrogate pools its neighbours' and knows which of
them met the same luck.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from rl.data.costs import Costs
from rl.learners.tuning.search import Candidates, GoesOn, Measure, distinct, leading
from rl.learners.tuning.space import Range, Space
from rl.learners.tuning.surrogate import Surrogate
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array

# Set by hand on the tasks of benchmarks/few_episodes.py, and on insulin dosing.
SCATTERED_SHARE = 0.25  # of the rounds, which spread their candidates evenly
MEASUREMENTS_FOR_ALL = 200  # with fewer, scattered points keep near the user's own
LEAST_REACH = 0.25  # of each range, on either side of those
ANYWHERE = 150  # points that a round chooses from, beside as many near the best so far
NEARBY_SPREAD = 0.12
BUDGET_SHARES = (0.4, 0.85)  # the costs to aim at, since a margin will come on top
CAUTION = 0.5  # standard deviations by which the final choice doubts the surrogate
UNNAMED_TARGETS = 6  # for each cost, where no budget is named
MOST_KEPT = 8  # for each cost
POORER_KEPT = 3
NEGLIGIBLE_COST = 0.005  # of its range


def thompson_search(
    space: Space,
    measure: Measure,
    sizes: Sequence[int],
    budgets: Sequence[Costs],
    rng: np.random.Generator,
    goes_on: GoesOn = lambda _: True,
) -> tuple[Candidates, Array]:
    """A few good candidates, and their means by the surrogate. The user's own come first.

    `sizes` has the most candidates of each round.
    """
    given = [] if space.given is None else [space.given]
    halton = scipy.stats.qmc.Halton(len(space.axes), seed=rng)
    low, high = _region(space, sum(sizes))
    measured: Candidates = []
    rounds: list[int] = []
    totals: list[Array] = []
    surrogates: list[Surrogate] = []
    best: Candidates = []
    for number, size in enumerate(sizes):
        if number and not goes_on(number):
            break
        scattered = list(map(space.parameters, low + (high - low) * halton.random(ANYWHERE)))
        candidates = distinct(given + scattered, size)
        if number >= SCATTERED_SHARE * len(sizes):
            pool = distinct(best + scattered + _near(space, best, rng))
            candidates = _sampled(space, pool, surrogates, budgets, size, rng)
        measured += candidates
        rounds += [number] * len(candidates)
        totals.append(measure(candidates, number))

        points = space.points(measured)
        surrogates = [Surrogate.of(points, np.array(rounds), each) for each in np.vstack(totals).T]
        best = _best(space, distinct(measured + _near(space, best, rng)), surrogates, budgets)
    kept = distinct(given + best + _poorer(space, best, distinct(measured), surrogates[REWARD]))
    return kept, np.column_stack([each.quantiles(space.points(kept)) for each in surrogates])


def _region(space: Space, measurements: int) -> tuple[Array, Array]:
    """The corners of the box to scatter in. A small one trusts that the user's values are fair."""
    (centre,) = space.points([space.usual])
    reach = max(LEAST_REACH, measurements / MEASUREMENTS_FOR_ALL) if space.given else 1
    is_ordered = np.array([isinstance(axis, Range) for axis in space.axes.values()])
    reaches = np.where(is_ordered, reach, 1)
    return (centre - reaches).clip(0), np.minimum(centre + reaches, 1)


def _near(space: Space, candidates: Candidates, rng: np.random.Generator) -> Candidates:
    if not candidates:
        return []
    centres = rng.choice(space.points(candidates), ANYWHERE)
    return list(map(space.parameters, rng.normal(centres, NEARBY_SPREAD).clip(0, 1)))


def _sampled(
    space: Space,
    pool: Candidates,
    surrogates: list[Surrogate],
    budgets: Sequence[Costs],
    size: int,
    rng: np.random.Generator,
) -> Candidates:
    """Each is the best for one target cost, under its own draw from the posterior."""
    points = space.points(pool)
    draws = np.stack([each.draws(points, size, rng) for each in surrogates], axis=-1)
    targets = rng.permutation(_targets(draws.mean(axis=0), budgets))
    left = np.arange(len(pool))
    chosen = []
    for i, totals in enumerate(draws[: len(pool)]):
        place = richest_within(totals[left], targets[i % len(targets)])
        chosen.append(pool[left[place]])
        left = np.delete(left, place)
    return chosen


def _best(
    space: Space, pool: Candidates, surrogates: list[Surrogate], budgets: Sequence[Costs]
) -> Candidates:
    """The richest for each target cost and at both ends of the dial, by cautious estimates."""
    points = space.points(pool)
    reward, *costs = surrogates
    cautious_costs = [each.quantiles(points, CAUTION) for each in costs]
    totals = np.column_stack([reward.quantiles(points, -CAUTION), *cautious_costs])
    costs_seen = totals[:, COSTS]
    least = costs_seen.min(axis=0) + NEGLIGIBLE_COST * np.ptp(costs_seen, axis=0)
    targets = [least, *np.maximum(_targets(totals, budgets), least), costs_seen.max(axis=0)]
    places = np.unique([richest_within(totals, target) for target in targets])
    if len(places) > MOST_KEPT * len(costs):
        places = places[leading(totals[places], MOST_KEPT * len(costs), budgets)]
    return [pool[place] for place in places]


def _poorer(space: Space, best: Candidates, pool: Candidates, reward: Surrogate) -> Candidates:
    """A few of the pool's poorer half, if even the safest of the `best` is richer than those.

    Safety then seems to have no price, which may only be because a rare cost has not yet shown.
    """
    rewards = reward.quantiles(space.points(pool))
    if reward.quantiles(space.points(best)).min() <= np.median(rewards):
        return []
    ranks = np.linspace(0, (len(pool) - 1) // 2, POORER_KEPT).astype(int)
    return [pool[place] for place in np.argsort(rewards)[ranks]]


def _targets(totals: Array, budgets: Sequence[Costs]) -> Array:
    """[targets, costs]: just below the named budgets, or else along the frontier of `totals`."""
    if not budgets:
        count = UNNAMED_TARGETS * (totals.shape[1] - 1)
        return totals[leading(totals, count, ()), COSTS]
    named = np.array(budgets)
    return np.vstack([named - (1 - share) * np.abs(named) for share in BUDGET_SHARES])


def richest_within(totals: Array, target: Array) -> int:
    """The row of [n, 1 + costs] with most reward, among those that pass the target by least."""
    ranges = np.ptp(totals[:, COSTS], axis=0)
    excess = (totals[:, COSTS] - target).clip(0) / np.where(ranges > 0, ranges, 1)
    return int(np.lexsort((-totals[:, REWARD], excess.sum(axis=1)))[0])

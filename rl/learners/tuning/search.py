"""Searching parameters for a whole frontier, by evolution with successive halving.

Each round measures all its candidates with the same luck. Those on and just below the frontier go
on, beside new ones near them. Later rounds have fewer candidates, and so more episodes for each.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from math import inf
from typing import Any

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from rl.data.costs import Costs
from rl.learners.tuning.space import Space
from rl.ops.coverage import Survey
from rl.types import Array

Candidates = list[dict[str, Any]]
# From candidates and the round's number to each one's mean reward and costs.
Measure = Callable[[Candidates, int], Array]
GoesOn = Callable[[int], bool]  # whether the round of this number, after the first, is played

# Set by hand on the tasks of benchmarks/rules.py.
KEPT_SHARE = 0.5  # of a round's candidates, which come from the round before
SPREADS = (0.15, 0.03)  # of the noise on new candidates, in the first round and in the last
LAYER = 10  # the most corners of one frontier, for each cost
DRAWS = 10  # for each new candidate that is wanted, since a grid's repeat


def search(
    space: Space,
    measure: Measure,
    sizes: Sequence[int],
    budgets: Sequence[Costs],
    rng: np.random.Generator,
    goes_on: GoesOn = lambda _: True,
) -> tuple[Candidates, Array]:
    """The last round's candidates, and their means. The user's own parameters come first.

    `sizes` has the number of candidates in each round.
    """
    given = [] if space.given is None else [space.given]
    points = scipy.stats.qmc.Halton(max(1, len(space.axes)), seed=rng).random(DRAWS * sizes[0])
    candidates = distinct(
        chain(given, map(space.parameters, points[:, : len(space.axes)])), sizes[0]
    )
    means = measure(candidates, 0)
    for i, spread in enumerate(np.geomspace(*SPREADS, len(sizes) - 1), 1):
        if len(candidates) <= sizes[-1] and i == 1:  # they are all there is
            break
        if not goes_on(i):
            break
        best = leading(means, round(KEPT_SHARE * sizes[i]), budgets)
        kept = [candidates[k] for k in best[np.argsort(means[best, 0])]]
        near = _offspring(space.points(kept), DRAWS * sizes[i], spread, rng)
        candidates = distinct(chain(given, kept, map(space.parameters, near)), sizes[i])
        means = measure(candidates, i)
    return candidates, means


def distinct(candidates: Iterable[dict[str, Any]], size: float = inf) -> Candidates:
    """The first so many that differ."""
    found: Candidates = []
    for each in candidates:
        if each not in found and len(found) < size:
            found.append(each)
    return found


def leading(means: Array, count: int, budgets: Sequence[Costs]) -> Array:
    """The frontier's corners, then those of the frontier without them, and so on."""
    left = np.arange(len(means))
    chosen = np.zeros(0, int)
    while len(left) and len(chosen) < count:
        limit = min(count - len(chosen), LAYER * (means.shape[1] - 1))
        # The safest must live on, since nothing else may keep to the least budget.
        safest = np.unique([np.lexsort((-means[left, 0], cost))[0] for cost in means[left, 1:].T])
        survey = Survey.of(means[left], named=np.array(budgets))
        layer = left[survey.covering(limit, needed=safest[: limit * (not len(chosen))])]
        left = np.setdiff1d(left, layer)
        chosen = np.append(chosen, layer)
    return chosen


def _offspring(parents: Array, count: int, spread: float, rng: np.random.Generator) -> Array:
    """Points on lines through parents of similar reward, which come in order, with some noise."""
    first = np.resize(rng.permutation(len(parents)), count)
    second = (first + rng.choice([-3, -2, -1, 1, 2, 3], count)).clip(0, len(parents) - 1)
    along = rng.uniform(-0.4, 0.7, (count, 1)) * (parents[second] - parents[first])
    return (parents[first] + along + rng.normal(0, spread, along.shape)).clip(0, 1)

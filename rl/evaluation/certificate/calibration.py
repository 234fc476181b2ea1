"""Calibration in a simulator: from any family to a certified dial.

Pilot rounds choose the corners, the kind of bound, and how many episodes it is worth. The bounds
use only a last, fresh round, whose size is thus fixed before it starts. So neither the choices nor
the stopping can bias them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.task import Task
from rl.evaluation.certificate import assumptions
from rl.evaluation.certificate.bounds import betting_bound, binomial_bound, student_bound
from rl.evaluation.certificate.corners import negligible_cost
from rl.evaluation.certificate.race import Play, Race
from rl.evaluation.certificate.sample_sizes import (
    Allowance,
)
from rl.ops.bellman import COST, COSTS, REWARD
from rl.policy.checks import check_max_cost
from rl.policy.dial import Certificate, Measurement
from rl.types import Array, Count, OpenProbability

# By default: so many episodes per collected one, within a number of steps, by kind of simulator.
BATCHED_ALLOWANCE, STEPPED_ALLOWANCE = (25, 990_000), (20, 600_000)
TIMES_BY_COSTS = {1: 1, 2: 3, 3: 7, 4: 10}  # with more costs there are more corners to bound


@dataclass(frozen=True)
class Calibrate:
    episodes: Count | None = None  # over all settings and rounds; if given, all are played
    confidence: OpenProbability = 0.95

    def allowance(
        self, collected: int, batched: bool, max_steps: float = inf, costs: int = 1
    ) -> Allowance:
        if self.episodes:
            return Allowance(self.episodes, inf, max_steps)
        per_collected, steps = BATCHED_ALLOWANCE if batched else STEPPED_ALLOWANCE
        times = TIMES_BY_COSTS[costs]
        episodes = int(times * per_collected * collected)
        return Allowance(episodes, times * steps, max_steps, spend_all=False)


class Calibration(NamedTuple):
    certificate: Certificate
    totals: list[Array]  # for each setting, from all rounds
    steps: int


def calibrate(
    play: Play,
    labels: list[str],
    allowance: Allowance,
    task: Task,
    confidence: float,
    chance: Array,
    gamma_c: float = 1.0,
    worst_seen: Costs = 0.0,
    sure: Collection[int] = (),
) -> Calibration:
    """`chance` is a random policy's mean reward, costs and steps. `worst_seen` is the cost of the
    costliest episode from before calibration. The `sure` settings are known to cost nothing."""
    race, earlier = Race(play, len(labels), task, allowance, chance), np.atleast_1d(worst_seen)
    corners, sizes, fallback = race.run(1 - confidence, earlier, sure)
    kind, methods = race.methods(corners)
    fresh = race.play("bound", corners, sizes)

    check_max_cost(task, race.costs)
    largest = race.largest(earlier)
    tail = assumptions.tail_bound(task, gamma_c, largest)
    caveats = assumptions.no_incident(task, np.vstack([race.costs, largest]))
    if any(assumptions.drifts(cost) for outcome in fresh for cost in outcome.T[COSTS]):
        caveats.append(assumptions.DRIFTS)
    kind = "no" if caveats else kind
    caveats += assumptions.tail_warnings(task, gamma_c, tail)
    risk, measured = (1 - confidence) / len(corners) / len(methods), []  # all hold at once
    for k, size, outcome in zip(corners.tolist(), sizes, fresh, strict=True):
        each = zip(methods, outcome.T[COSTS], largest, strict=True)
        bounds = tail + [_bound(*own, size, risk) * (k not in sure) for own in each]
        means = float(race.totals[k][:, REWARD].mean()), as_costs(outcome[:, COSTS].mean(axis=0))
        own = labels[k], *means, as_costs(bounds), len(outcome)
        measured.append(Measurement(k, *own, sure=k in sure))
    if task.cost_count > 1:
        fallback = measured[0].setting  # several costs have a program of their own in its place
    elif not sure:
        found = _fallback(race, measured, fallback, labels, float(largest[0] + tail[0]))
        measured, fallback = list(dict.fromkeys([*measured, found])), found.setting
    certificate = Certificate(
        kind,
        " and ".join(dict.fromkeys(methods)),
        confidence,
        gamma_c,
        tuple(measured),
        fallback,
        tail=as_costs(tail),
        caveats=tuple(caveats),
    )
    return Calibration(certificate.for_task(task), race.totals, int(race.steps))


def _bound(method: str, costs: Array, largest: float, size: int, risk: float) -> float:
    """An episode that the cap on steps left unplayed counts at the greatest cost."""
    bound = {"binomial": binomial_bound, "betting": betting_bound}.get(method, student_bound)
    return bound(np.pad(costs, (0, size - len(costs)), constant_values=largest), largest, risk)


def _fallback(
    race: Race, measured: list[Measurement], favourite: int, labels: list[str], largest: float
) -> Measurement:
    """The pilot's `favourite`, unless the last round shows that another setting is safer."""
    means = np.array([(m.reward, m.cost) for m in measured])
    negligible, corners = negligible_cost(means), np.array([m.setting for m in measured])
    tied = np.flatnonzero(means[:, COST] <= means[:, COST].min() + negligible)
    best = max(tied, key=lambda i: (corners[i] == favourite, means[i, REWARD]))
    if second := race.safer_than(corners[best], corners, negligible):
        (k, outcome), unbounded = second, max(largest, *(m.bound for m in measured))
        reward, cost = outcome.mean(axis=0).tolist()
        if cost < means[best, COST] - negligible:
            # No share of the risk is left for it, so it has no bound and is only the fallback.
            # The dial counts it at the least reward, so that no larger budget turns to it.
            least = min(reward, float(means[:, REWARD].min()))
            return Measurement(k, labels[k], reward, cost, unbounded, len(outcome), least, False)
    return measured[best]

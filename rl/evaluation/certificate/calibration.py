"""Calibration in a simulator: from any family to a certified dial.

Pilot rounds choose the corners, the kind of bound, and how many episodes it is worth. The bounds
use only a last, fresh round, whose size is thus fixed before it starts. So neither the choices nor
the stopping can bias them.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.evaluation.certificate import assumptions
from rl.evaluation.certificate.bounds import betting_bound, binomial_bound, student_bound
from rl.evaluation.certificate.corners import negligible_cost
from rl.evaluation.certificate.race import Play, Race, method_for
from rl.evaluation.certificate.sample_sizes import (
    Allowance,
)
from rl.ops.bellman import COST, REWARD
from rl.policy.checks import check_max_cost
from rl.policy.dial import Certificate, Measurement
from rl.types import Array, Count, OpenProbability

# By default: so many episodes per collected one, within a number of steps, by kind of simulator.
BATCHED_ALLOWANCE, STEPPED_ALLOWANCE = (25, 990_000), (20, 600_000)


@dataclass(frozen=True)
class Calibrate:
    episodes: Count | None = None  # over all settings and rounds; if given, all are played
    confidence: OpenProbability = 0.95

    def allowance(self, collected: int, batched: bool, max_steps: float = inf) -> Allowance:
        if self.episodes:
            return Allowance(self.episodes, inf, max_steps)
        per_collected, steps = BATCHED_ALLOWANCE if batched else STEPPED_ALLOWANCE
        return Allowance(per_collected * collected, steps, max_steps, spend_all=False)


class Calibration(NamedTuple):
    certificate: Certificate
    totals: list[Array]  # for each setting, from all rounds


def calibrate(
    play: Play,
    labels: list[str],
    allowance: Allowance,
    task: Task,
    confidence: float,
    chance: Array,
    gamma_c: float = 1.0,
    worst_seen: float = 0.0,
) -> Calibration:
    """`chance` is a random policy's mean (reward, cost, steps), and `worst_seen` is the cost of
    the costliest episode from before calibration."""
    race = Race(play, len(labels), task, allowance, chance)
    corners, sizes, fallback = race.run(1 - confidence, worst_seen)
    kind, method = method_for(task, [race.totals[k] for k in corners])
    fresh = race.play("bound", corners, sizes)

    every_cost, worst = np.concatenate(race.totals)[:, COST], race.worst(worst_seen)
    check_max_cost(task.max_cost, every_cost)
    tail, caveats = assumptions.tail_bound(task, gamma_c, worst), []
    if task.max_cost is None and not (worst or every_cost.any()):
        caveats.append(assumptions.NO_INCIDENT)
    if any(assumptions.drifts(outcome[:, COST]) for outcome in fresh):
        caveats.append(assumptions.DRIFTS)
    kind = "no" if caveats else kind
    caveats += assumptions.tail_warnings(task, gamma_c, tail)
    bound = {"binomial": binomial_bound, "betting": betting_bound}.get(method, student_bound)
    largest = worst if task.max_cost is None else task.max_cost
    risk, measured = (1 - confidence) / len(corners), []  # so that all bounds hold at once
    for k, size, outcome in zip(corners.tolist(), sizes, fresh, strict=True):
        # An episode that the cap on steps left unplayed counts at the greatest cost.
        costs = np.pad(outcome[:, COST], (0, size - len(outcome)), constant_values=largest)
        means = float(race.totals[k][:, REWARD].mean()), float(outcome[:, COST].mean())
        measured.append(
            Measurement(k, labels[k], *means, bound(costs, largest, risk) + tail, len(outcome))
        )
    negligible = negligible_cost(np.array([(m.reward, m.cost) for m in measured]))
    tied = [m for m in measured if m.cost <= min(each.cost for each in measured) + negligible]
    safest = max(tied, key=lambda m: (m.setting == fallback, m.reward))
    if second := race.safer_than(safest.setting, corners, negligible):
        # No share of the risk is left for it, so it has no bound and serves only as the fallback.
        reward, cost = second[1][:, :2].mean(axis=0).tolist()
        if cost < safest.cost - negligible:
            unbounded = max(largest + tail, *(m.cost_bound for m in measured))
            safest = Measurement(
                second[0], labels[second[0]], reward, cost, unbounded, len(second[1]), trusted=False
            )
            measured.append(safest)
    certificate = Certificate(
        kind,
        method,
        confidence,
        gamma_c,
        tuple(measured),
        safest.setting,
        None,
        tail,
        tuple(caveats),
    )
    return Calibration(certificate, race.totals)

"""Calibration in a simulator: from any family to a certified dial.

Two pilot rounds find the few settings that shape the frontier, and how to share episodes among
them. The bounds then use only a last, fresh round, so those choices cannot bias them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.evaluation.certificate import assumptions
from rl.evaluation.certificate.bounds import betting_bound, binomial_bound, student_bound
from rl.evaluation.certificate.corners import (
    best_of_the_safest,
    hull_candidates,
    significant_corners,
)
from rl.ops.bellman import COST, REWARD
from rl.policy.checks import check_max_cost
from rl.policy.dial import Certificate, Certified, Measurement
from rl.types import Array, Count, OpenProbability

# From (round, setting, episodes) to each episode's totals, [episodes, 2]: (reward, cost).
Play = Callable[[str, int, int], Array]

# The shares and allowances were set by hand on the built-in tasks. They affect how tight the
# bounds are, and not whether they hold.
SURVEY_SHARE, SHORTLIST_SHARE = 0.15, 0.2
LEAST_EPISODES = 2

# By default: so many episodes per collected one, within a number of steps, by kind of simulator.
BATCHED_ALLOWANCE, STEPPED_ALLOWANCE = (80, 3_000_000), (20, 1_000_000)


@dataclass(frozen=True)
class Calibrate:
    episodes: Count | None = None  # over all settings and rounds
    confidence: OpenProbability = 0.95

    def total(self, collected: int, mean_length: float, batched: bool) -> int:
        per_collected, steps = BATCHED_ALLOWANCE if batched else STEPPED_ALLOWANCE
        return self.episodes or min(per_collected * collected, int(steps / mean_length))


class Calibration(NamedTuple):
    certificate: Certificate
    totals: list[Array]  # for each setting, from all rounds


def calibrate(
    play: Play,
    labels: list[str],
    episodes: int,
    task: Task,
    confidence: float,
    gamma_c: float = 1.0,
    worst_seen: float = 0.0,
) -> Calibration:
    """`worst_seen` is the cost of the costliest episode from before calibration."""
    totals = [np.empty((0, 2)) for _ in labels]

    def play_round(name: str, settings: Array, counts: Array | float) -> list[Array]:
        sizes = np.maximum(np.broadcast_to(counts, len(settings)), LEAST_EPISODES).astype(int)
        fresh = [play(name, int(k), int(n)) for k, n in zip(settings, sizes, strict=True)]
        for k, outcome in zip(settings, fresh, strict=True):
            totals[k] = np.concatenate([totals[k], outcome])
        return fresh

    everything = np.arange(len(labels))
    play_round("survey", everything, SURVEY_SHARE * episodes / len(labels))
    shortlist = hull_candidates(*_summary(totals))
    play_round("shortlist", shortlist, SHORTLIST_SHARE * episodes / len(shortlist))
    finalists, shares = _finalists([totals[k] for k in shortlist])
    finalists = shortlist[finalists]
    fresh = play_round("bound", finalists, shares * (episodes - sum(map(len, totals))))

    every_cost = np.concatenate(totals)[:, COST]
    worst = float(every_cost.max()) if every_cost.any() else worst_seen
    kind, method, bound = _bound_for(task, gamma_c, every_cost, worst)
    tail, caveats = assumptions.tail_bound(task, gamma_c, worst), []
    if task.max_cost is None and not (worst or every_cost.any()):
        caveats.append(assumptions.NO_INCIDENT)
    if any(assumptions.drifts(outcome[:, COST]) for outcome in fresh):
        caveats.append(assumptions.DRIFTS)
    kind = "no" if caveats else kind
    caveats += assumptions.tail_warnings(task, gamma_c, tail)
    risk = (1 - confidence) / len(finalists)  # so that all bounds hold at once
    measured = tuple(
        Measurement(
            int(k),
            labels[k],
            reward=float(totals[k][:, REWARD].mean()),
            cost=float(outcome[:, COST].mean()),
            cost_bound=bound(outcome[:, COST], risk) + tail,
            episodes=len(outcome),
        )
        for k, outcome in zip(finalists, fresh, strict=True)
    )
    fallback = int(finalists[best_of_the_safest(*_summary([totals[k] for k in finalists]))])
    return Calibration(
        Certificate(
            kind, method, confidence, gamma_c, measured, fallback, None, tail, tuple(caveats)
        ),
        totals,
    )


def _bound_for(
    task: Task, gamma_c: float, every_cost: Array, worst: float
) -> tuple[Certified, str, Callable[[Array, float], float]]:
    maximum = task.max_cost
    if maximum is None:
        return "approximate", "Student's t", lambda costs, risk: student_bound(costs, worst, risk)
    check_max_cost(maximum, every_cost)
    if task.all_or_nothing and gamma_c == 1:
        return "exact", "binomial", lambda costs, risk: binomial_bound(costs, maximum, risk)
    return "exact", "betting", lambda costs, risk: betting_bound(costs, maximum, risk)


def _summary(totals: list[Array]) -> tuple[Array, Array]:
    """Each setting's means and their standard errors, both [settings, 2]."""
    means = np.array([outcome.mean(axis=0) for outcome in totals])
    return means, np.array([outcome.std(axis=0) / len(outcome) ** 0.5 for outcome in totals])


def _finalists(totals: list[Array]) -> tuple[Array, Array]:
    """The corners worth certifying, and the share of the remaining episodes that each deserves."""
    means, errors = _summary(totals)
    corners, reward = (
        significant_corners(means, best_of_the_safest(means, errors)),
        means[:, REWARD],
    )
    # A margin m on a corner loses m times the rise beside it, and shrinks as spread / √episodes.
    rise = np.abs(np.diff(reward[corners], prepend=reward[corners[0]], append=reward[corners[-1]]))
    spread = np.array([totals[k][:, COST].std() for k in corners])
    need = ((rise[:-1] + rise[1:]) * spread) ** (2 / 3)
    even = np.full(len(corners), 1 / len(corners))
    return corners, 0.3 * even + 0.7 * (need / need.sum() if need.any() else even)

"""What a policy gains over a rule or over the logging policy, with intervals.

The means of all settings are taken as jointly normal, with the covariance that shared luck gives
them. Each figure is worked out again for many draws of those means, so its interval includes the
doubt about which mixtures cost the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import special

from rl.data.costs import Costs, as_costs
from rl.data.summaries import Gain, Interval
from rl.data.task import Task
from rl.evidence.base import TAIL
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.linear_program import ParametricProgram, best_mixtures
from rl.policy.dial import Certificate
from rl.policy.families.rule import RuleFamily
from rl.types import Array

DRAWS, MOST_BUDGETS, TURNS = 1000, 25, 8
RULE, TUNED_RULE, LOGGING = "rule", "tuned rule", "logging policy"


@dataclass(frozen=True)
class Joint:
    """Several policies' mean totals: as measured, and then as they might have been."""

    draws: Array  # [1 + DRAWS, policies, 1 + costs]

    @classmethod
    def of(cls, means: Array, covariance: Array, independent: float = np.inf) -> Self:
        """`covariance` is of the flattened means, and rests on so many `independent` episodes."""
        scale = np.sqrt(np.diag(covariance))
        unit = np.where(scale > 0, scale, 1)
        values, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
        root = vectors * np.sqrt(values * (values > 1e-12))
        noise = np.random.default_rng(0).standard_normal((DRAWS // 2, means.size)) @ root.T * scale
        noise *= special.stdtrit(min(max(independent - 1, 1), 1e6), 1 - TAIL) / special.ndtri(
            1 - TAIL
        )
        return cls(means + np.vstack([0 * noise[:1], noise, -noise]).reshape(-1, *means.shape))

    @classmethod
    def of_episodes(cls, totals: Sequence[Array]) -> Self:
        """From each policy's [episodes, 1 + costs], where the same rows met the same luck."""
        longest = max(map(len, totals))
        parts = [
            np.pad(
                (each - each.mean(0)) / (len(each) * (len(each) - 1)) ** 0.5,
                [(0, longest - len(each)), (0, 0)],
            )
            for each in totals
        ]
        influence, means = np.hstack(parts), np.array([each.mean(axis=0) for each in totals])
        return cls.of(means, influence.T @ influence, min(map(len, totals)))


def gains_by_budget(
    certificate: Certificate, budgets: Sequence[Costs], own: Array, rival: Array, name: str
) -> list[Gain]:
    """Each budget's reward, less the best that the rival earns within the same cost.

    `own` has the draws of the certificate's settings, and `rival` those of the rival's.
    """
    found = []
    for budget, weights in zip(budgets, certificate.solve(np.array(budgets)).weights, strict=True):
        ours = weights @ own
        theirs = _best(rival, ours[:, COSTS])
        found.append(
            _gain("budget", name, budget, ours, theirs, ours[:, REWARD] - theirs[:, REWARD])
        )
    return found


def gain_at_equal_cost(certificate: Certificate, own: Array, rival: Array, name: str) -> Gain:
    return _gain("equal cost", name, None, *_at_equal_cost(certificate, own, rival))


def gains_over_rule(
    certificate: Certificate, budgets: Sequence[Costs], own: Array, rule: Array, family: RuleFamily
) -> list[Gain]:
    """The gains at each budget, and at equal cost over the rule as it is and as it was tuned."""
    is_tuned = len(family.knobs) > 1 or not family.has_own
    found = gains_by_budget(certificate, budgets, own, rule, TUNED_RULE if is_tuned else RULE)
    if family.has_own:
        found.append(gain_at_equal_cost(certificate, own, rule[:, 0], RULE))
    if is_tuned:
        some = [
            budgets[i]
            for i in np.unique(np.linspace(0, len(budgets) - 1, MOST_BUDGETS).astype(int))
        ]
        costs = (each @ own[..., COSTS] for each in certificate.solve(np.array(some)).weights)
        each = [_at_equal_cost(certificate, own, _best(rule, cost)) for cost in costs]
        found += [_gain("equal cost", TUNED_RULE, b, *x) for b, x in zip(some, each, strict=True)]
        found.append(
            _gain("equal cost", TUNED_RULE, None, *(np.mean(x, 0) for x in zip(*each, strict=True)))
        )
    return found


def _best(points: Array, cost: Array) -> Array:
    """In each draw, the totals of the best mixture within the cost, or else of the cheapest."""
    return np.einsum("dk,dks->ds", best_mixtures(points, cost).weights, points)


def _at_equal_cost(
    certificate: Certificate, own: Array, theirs: Array
) -> tuple[Array, Array, Array, Array]:
    """Both sides' totals, the gain at the rival's cost, and the cost saved at its reward."""
    calibrated = np.array([(m.dial_reward, *m.cost) for m in certificate.settings])
    among = np.array([m in certificate.corners for m in certificate.settings])
    ours, costs_more = _on_the_dial(calibrated, among, own, theirs[:, COSTS])
    gain, saved = ours[:, REWARD] - theirs[:, REWARD], np.full(len(own), np.nan)
    if own.shape[2] == 2:
        # The least cost within a reward is the best reward within a cost, with the two swapped.
        swapped = -calibrated[:, ::-1], among, -own[..., ::-1], -theirs[:, :COST]
        cheapest, earns_less = _on_the_dial(*swapped)
        saved = np.where(earns_less, -np.inf, theirs[:, COST] + cheapest[:, REWARD])
    return ours, theirs, np.where(costs_more, np.minimum(gain, 0), gain), saved


def _on_the_dial(calibrated: Array, among: Array, own: Array, cost: Array) -> tuple[Array, Array]:
    """In each draw, the totals where the dial is turned to this cost, and whether it costs more.

    Calibration says which settings it mixes, so that no luck of this evaluation flatters it.
    """
    program, turned = ParametricProgram.of(calibrated, among=among), cost
    ends = calibrated[among, COSTS].min(axis=0), calibrated[among, COSTS].max(axis=0)
    for _ in range(TURNS):
        weights, slopes, excess = program.solve(turned.clip(*ends))
        totals = np.einsum("dk,dks->ds", weights, own)
        spare = cost - totals[:, COSTS]
        turned = turned.clip(*ends) + spare
    is_inside = (ends[0] <= turned) & (turned <= ends[1]) & ~excess.any(axis=1, keepdims=True)
    rest = spare * is_inside  # what the last turn left, which is traded at the dial's slope there
    totals += np.column_stack([(slopes * rest).sum(axis=1), rest])
    return totals, (totals[:, COSTS] - cost - 1e-6 * np.abs(cost)).max(axis=1) > 0


def _gain(
    kind: Literal["budget", "equal cost"],
    name: str,
    budget: Costs | None,
    ours: Array,
    theirs: Array,
    gain: Array,
    saved: Array | None = None,
) -> Gain:
    their_totals, our_totals = (
        (float(e[0, REWARD]), as_costs(e[0, COSTS])) for e in (theirs, ours)
    )
    sizes = np.abs(np.vstack([ours[0], theirs[0]])).max(axis=0)
    reward = _interval(gain, sizes[REWARD])
    cost = None if saved is None else _interval(saved, sizes[COST])
    return Gain(kind, name, budget, *their_totals, *our_totals, reward, cost)


def _interval(draws: Array, size: float) -> Interval | None:
    """An end that is not finite is None. What is tiny beside the `size` is only rounding."""
    draws = np.where(np.abs(draws) < 1e-5 * size, 0, draws)
    if not np.isfinite(draws[0]):
        return None
    ends = np.full(2, np.nan)
    if draws[1:].size:
        ends = np.quantile(draws, [TAIL, 1 - TAIL], method="nearest")
        # Choosing the best in hindsight skews the draws, so the interval holds their mirror too.
        mirrored = np.where(np.isfinite(ends), 2 * draws[0] - ends, draws[0])
        ends = np.array([min(*ends, *mirrored), max(*ends, *mirrored)])
    low, high = (float(end) if np.isfinite(end) else None for end in ends)
    return Interval(float(draws[0]), low, high)


def logger_of(task: Task) -> str:
    """What took the logged actions. Where all outcomes are known, a random one stands in."""
    return "random actions" if task.outcome_keys else LOGGING

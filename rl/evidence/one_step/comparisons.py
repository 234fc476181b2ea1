"""Whether a one-step policy is worth having: paired comparisons with baselines, at equal cost.

Where costs are random, the two sides' costs are equal only as estimated. That doubt is turned into
reward at the rate at which the two trade there (the delta method), and so enters the interval.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.summaries import Comparison
from rl.data.words import listed
from rl.evidence.base import TAIL
from rl.evidence.gains import LOGGING
from rl.evidence.one_step.weighting import Scores, Spread, WeightedRows
from rl.ops.bellman import COSTS, REWARD
from rl.ops.linear_program import ParametricProgram
from rl.policy.policy import Policy
from rl.types import Array

AT_RANDOM = "best action at random"
LEVELS = 10  # evenly spaced costs, over which the overall gain is a mean


class _Point(NamedTuple):
    scores: Scores
    slopes: Array | float = 0.0  # the reward that a little more of each cost would buy


class _Lottery:
    """Mixtures of some policies at any cost. Predictions, and not held-out rewards, rank them."""

    def __init__(self, members: list[Scores], predicted: Array, among: Array) -> None:
        self.members, self._predicted = members, ParametricProgram.of(predicted, among=among)
        measured = np.column_stack([predicted[:, REWARD], [each.mean[COSTS] for each in members]])
        self.corners = self._predicted.corners
        self._measured = ParametricProgram.of(
            measured, among=np.isin(range(len(members)), self.corners)
        )

    def weights(self, cost: Array) -> Array:
        return self._measured.solve(cost[None]).weights[0]

    def mixed(self, weights: Array) -> Scores:
        return Scores.sum_of(*zip(weights.tolist(), self.members, strict=True))

    def costing(self, cost: Array) -> _Point:
        weights = self.weights(cost)
        _, (slopes,), excess = self._predicted.solve(
            weights[None] @ self._predicted.points[:, COSTS]
        )
        return _Point(self.mixed(weights), slopes * (weights.max() < 1) * (not excess.any()))


def comparisons(
    policy: Policy, rows: WeightedRows, seen: WeightedRows, spread: Spread, budgets: list[Costs]
) -> Iterator[Comparison]:
    """The comparisons on held-out `rows`. The `seen` ones say which constant actions are best."""
    certificate, label = policy.certificate, policy.family.task.actions.label
    settings, numbers = certificate.settings, [m.setting for m in certificate.settings]
    bounds = np.array([m.cost_bound for m in settings])
    on_seen = [
        seen.own(seen.predicted, each).mean(0) for each in seen.actions(policy.family, numbers)
    ]
    dial = _Lottery(
        list(map(rows.scores, rows.actions(policy.family, numbers))),
        np.column_stack([[m.dial_reward for m in settings], np.array(on_seen)[:, COSTS]]),
        np.array([m in certificate.corners for m in settings]),
    )
    means = seen.predicted.mean(axis=0)
    best = ParametricProgram.of(means, among=rows.models.tried).corners.tolist()
    constants = _Lottery(list(map(rows.scores, best)), means[best], np.ones(len(best), bool))

    def compared(kind: Any, name: str, budget: Any, *pairs: tuple[_Point, _Point]) -> Comparison:
        """The mean over pairs of the policy's point and the baseline's."""
        own, baseline = (
            Scores.sum_of(*((1 / len(pairs), pair[side].scores) for pair in pairs))
            for side in (0, 1)
        )
        influence = np.zeros(len(rows))
        for ours, theirs in pairs:
            gaps = (ours.scores.values - theirs.scores.values) / len(pairs)
            influence += gaps[:, REWARD] - ((ours.slopes + theirs.slopes) * gaps[:, COSTS]).sum(1)
        gap = Scores.sum_of((1, own), (-1, baseline))
        # Each side's rows count as much as on its own, and the two are rarely the same rows.
        gap = gap._replace(leverage=np.maximum(own.leverage, baseline.leverage))
        half = spread.half_width(influence, gap, TAIL) if gap.values.any() else 0.0
        gain, (reward, *cost) = float(gap.mean[REWARD]), baseline.mean.tolist()
        (own_reward, *own_cost) = own.mean.tolist()
        both = reward, tuple(cost), budget, own_reward, tuple(own_cost)
        return Comparison(kind, name, *both, gain, gain - half, gain + half)

    def against(kind: str, name: str, baseline: Scores) -> Comparison:
        cost = baseline.mean[COSTS]
        budget = as_costs(dial.weights(cost) @ bounds)
        return compared(kind, name, budget, (dial.costing(cost), _Point(baseline)))

    def at_random(weights: Array) -> tuple[_Point, _Point]:
        scores = dial.mixed(weights)
        return _Point(scores), constants.costing(scores.mean[COSTS])

    ends = (dial.members[i].mean[COSTS] for i in dial.corners[[0, -1]])
    levels = np.linspace(next(ends), next(ends), LEVELS + 1)[1:]
    overall = compared("overall", "", None, *(at_random(dial.weights(cost)) for cost in levels))
    names = listed(map(label, best[1:] or best), 4)
    yield replace(overall, baseline=f"{names} at random" if best[1:] else f"always {names}")
    yield against("logging", LOGGING, rows.as_logged())
    for action in range(len(means)):
        yield against("constant", f"always {label(action)}", rows.scores(action))
    for budget, weights in zip(budgets, certificate.solve(np.array(budgets)).weights, strict=True):
        yield compared("random", AT_RANDOM, budget, at_random(weights))
    cheapest, name = _Point(constants.members[0]), f"always {label(best[0])}"
    for m in certificate.corners:
        scores = dial.members[settings.index(m)]
        yield compared("cheapest", name, m.cost_bound, (_Point(scores), cheapest))

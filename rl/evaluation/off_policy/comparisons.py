"""Whether a one-step policy is worth having: paired comparisons with baselines, at equal cost.

Where costs are random, the two sides' costs are equal only as estimated. That doubt is turned into
reward at the rate at which the two trade there (the delta method), and so enters the interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rl.data.summaries import Comparison
from rl.data.words import listed
from rl.evaluation.off_policy.estimates import TAIL
from rl.evaluation.off_policy.weighting import Scores, Spread, WeightedRows
from rl.ops.bellman import COST, REWARD
from rl.ops.mixture import upper_hull
from rl.policy.dial import Certificate
from rl.types import Array

LOGGING, AT_RANDOM = "logging policy", "best action at random"
LEVELS = 10  # evenly spaced costs, over which the overall gain is a mean


class _Point(NamedTuple):
    scores: Scores
    slope: float = 0.0  # the reward that a little more cost would buy


@dataclass(frozen=True)
class _Chain:
    """Policies by rising cost, of which a lottery between two neighbours reaches any cost."""

    members: list[Scores]
    predicted: Array  # [members, 2], from the training rows

    @property
    def costs(self) -> Array:
        return np.maximum.accumulate([each.mean[COST] for each in self.members])

    def position(self, cost: float) -> float:
        return float(np.interp(cost, self.costs, np.arange(len(self.members))))

    def at(self, position: float) -> _Point:
        low, high = int(position), int(np.ceil(position))
        p_high = position - low
        scores = Scores.sum_of((1 - p_high, self.members[low]), (p_high, self.members[high]))
        rise, run = self.predicted[high] - self.predicted[low]
        return _Point(scores, rise / run if run > 0 else 0.0)

    def costing(self, cost: float) -> _Point:
        return self.at(self.position(cost))


def comparisons(
    certificate: Certificate,
    rows: WeightedRows,
    seen: WeightedRows,
    spread: Spread,
    budgets: list[float],
) -> Iterator[Comparison]:
    """The `seen` rows only feed the model, which says which constant actions are the best."""
    corners, label = certificate.corners, rows.family.task.actions.label
    bounds, places = [m.bound for m in corners], np.arange(len(corners))
    dial = _Chain(
        [rows.scores(rows.actions(m.setting)) for m in corners],
        np.array([seen.own(seen.predicted, seen.actions(m.setting)).mean(0) for m in corners]),
    )
    means, tried = seen.predicted.mean(axis=0), np.flatnonzero(rows.family.tried)
    best = tried[upper_hull(means[tried, COST], means[tried, REWARD])].tolist()
    lottery = _Chain([rows.scores(action) for action in best], means[best])

    def compared(
        kind: Any, name: str, budget: float | None, *pairs: tuple[_Point, _Point]
    ) -> Comparison:
        """The mean over pairs of the policy's point and the baseline's."""
        policy, baseline = (
            Scores.sum_of(*((1 / len(pairs), pair[side].scores) for pair in pairs))
            for side in (0, 1)
        )
        influence = np.zeros(len(rows))
        for ours, theirs in pairs:
            gaps = (ours.scores.values - theirs.scores.values) / len(pairs)
            influence += gaps[:, REWARD] - (ours.slope + theirs.slope) * gaps[:, COST]
        gap = Scores.sum_of((1, policy), (-1, baseline))
        # Each side's rows count as much as on its own, and the two are rarely the same rows.
        gap = gap._replace(leverage=np.maximum(policy.leverage, baseline.leverage))
        half = spread.half_width(influence, gap, TAIL) if gap.values.any() else 0.0
        gain = float(gap.mean[REWARD])
        (reward, cost), (own_reward, own_cost) = baseline.mean.tolist(), policy.mean.tolist()
        both = reward, cost, budget, own_reward, own_cost
        return Comparison(kind, name, *both, gain, gain - half, gain + half)

    def against(kind: str, name: str, baseline: Scores) -> Comparison:
        position = dial.position(baseline.mean[COST])
        budget = float(np.interp(position, places, bounds))
        return compared(kind, name, budget, (dial.at(position), _Point(baseline)))

    def at_random(position: float) -> tuple[_Point, _Point]:
        scores = dial.at(position).scores
        return _Point(scores), lottery.costing(scores.mean[COST])

    levels = np.linspace(dial.costs[0], dial.costs[-1], LEVELS + 1)[1:]
    overall = compared("overall", "", None, *(at_random(dial.position(cost)) for cost in levels))
    names = listed(map(label, best[1:] or best), 4)
    yield replace(overall, baseline=f"{names} at random" if best[1:] else f"always {names}")
    yield against("logging", LOGGING, rows.as_logged())
    for action in range(len(means)):
        yield against("constant", f"always {label(action)}", rows.scores(action))
    for budget in budgets:
        yield compared(
            "random", AT_RANDOM, budget, at_random(float(np.interp(budget, bounds, places)))
        )
    cheapest = _Point(lottery.members[0])
    for bound, scores in zip(bounds, dial.members, strict=True):
        yield compared("cheapest", f"always {label(best[0])}", bound, (_Point(scores), cheapest))

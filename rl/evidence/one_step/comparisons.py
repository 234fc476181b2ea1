"""Whether a one-step policy is worth having: paired comparisons with baselines, at equal cost.

Where costs are random, the two sides' costs are equal only as estimated. That doubt is turned into
reward at the rate at which the two trade there (the delta method), and so enters the interval.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rl.data.costs import Costs, as_costs
from rl.data.summaries import Comparison, RowsNeeded
from rl.data.words import listed
from rl.deploy.policy import Policy
from rl.evidence.base import TAIL
from rl.evidence.gains import LOGGER_NAMES, logger_of
from rl.evidence.one_step.plans import ROWS_RANKED, Plans
from rl.evidence.one_step.scores import Scores, Spread
from rl.evidence.one_step.weighting import WeightedRows
from rl.ops.bellman import COSTS, REWARD
from rl.ops.knapsack import chooser, cost_weights, dividing_slopes
from rl.ops.linear_program import ParametricProgram
from rl.types import Array

AT_RANDOM, YOUR_SCORES = "best action at random", "your scores"
# A useful gain is a share of what the best action adds on average, or of the reward's deviation.
USEFUL_SHARE, USEFUL_DEVIATIONS, POWER = 0.1, 0.01, 0.8
# The error of a ranking's mean gain, over that of one action's effect: the deviation of a rank.
CHOOSING = 12**-0.5
UNSTEADY = 2.0  # what changing choices typically add to that; set by hand
SLIGHT = 1e-6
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


def _compared(
    kind: Any,
    name: str,
    budget: Costs | None,
    pairs: Sequence[tuple[_Point, _Point]],
    spread: Spread,
) -> Comparison:
    """The mean over pairs of the policy's point and the baseline's."""
    own, baseline = (
        Scores.sum_of(*((1 / len(pairs), pair[side].scores) for pair in pairs)) for side in (0, 1)
    )
    influence = np.zeros(len(own.values))
    for ours, theirs in pairs:
        gaps = (ours.scores.values - theirs.scores.values) / len(pairs)
        influence += gaps[:, REWARD] - ((ours.slopes + theirs.slopes) * gaps[:, COSTS]).sum(1)
    gap = Scores.gap(own, baseline)
    half = spread.half_width(influence, gap, TAIL)
    gain, (reward, *cost) = float(gap.mean[REWARD]), baseline.mean.tolist()
    (own_reward, *own_cost) = own.mean.tolist()
    both = reward, tuple(cost), budget, own_reward, tuple(own_cost)
    return Comparison(kind, name, *both, gain, gain - half, gain + half)


def _constants(rows: WeightedRows, seen: WeightedRows) -> _Lottery:
    best = seen.best_constants()
    members = [rows.scores(rows.where_compared(action)) for action in best]
    return _Lottery(members, seen.constant_means[best], np.ones(len(best), bool))


def _at_random(dial: _Lottery, constants: _Lottery, weights: Array) -> tuple[_Point, _Point]:
    scores = dial.mixed(weights)
    return _Point(scores), constants.costing(scores.mean[COSTS])


def _overall(dial: _Lottery, rows: WeightedRows, seen: WeightedRows, spread: Spread) -> Comparison:
    """Against the best action at random, as a mean over costs."""
    ends = (dial.members[i].mean[COSTS] for i in dial.corners[[0, -1]])
    each = list(map(dial.weights, np.linspace(next(ends), next(ends), LEVELS + 1)[1:]))
    constants = _constants(rows, seen)
    best, label = seen.best_constants(), rows.batch.task.actions.label
    names = listed(map(label, best[1:] or best), 4)
    name = f"{names} at random" if best[1:] else f"always {names}"
    pairs = [_at_random(dial, constants, weights) for weights in each]
    return _compared("overall", name, None, pairs, spread)


def _against_scores(dial: _Lottery, rows: WeightedRows, spread: Spread) -> Comparison:
    """Against a plan that goes by the user's scores, as a mean over the same budgets."""
    outcomes, allowed = rows.predicted.copy(), rows.batch.allowed
    outcomes[..., REWARD] = rows.batch.task.scores_in(rows.batch.observation)
    if rows.models.default is not None:
        outcomes[rows.keeps_default, rows.models.default, REWARD] = outcomes[..., 0].max() + 1
    choose, some = chooser(outcomes, allowed), np.s_[:ROWS_RANKED]
    weights = cost_weights(outcomes[some])
    slopes = dividing_slopes(outcomes[some], weights, allowed[some], 2 * LEVELS)
    # The last is above 0, so that a row whose scores tie gets the cheaper action.
    multipliers = 2 * slopes[0], *slopes[1:], SLIGHT * (slopes[-1] or 1)
    actions = [choose(each * weights) for each in multipliers]
    predicted = np.array([rows.batch.sampling.mean(rows.own(outcomes, each)) for each in actions])
    theirs = _Lottery(list(map(rows.scores, actions)), predicted, np.ones(len(actions), bool))
    costs = [each.members[i].mean[COSTS] for each in (dial, theirs) for i in each.corners[[0, -1]]]
    budgets = np.linspace(np.min(costs, axis=0), np.max(costs, axis=0), LEVELS + 1)[1:]
    pairs = [(dial.costing(budget), theirs.costing(budget)) for budget in budgets]
    return _compared("scores", YOUR_SCORES, None, pairs, spread)


def _over_all_budgets(
    dial: _Lottery, rows: WeightedRows, seen: WeightedRows, spread: Spread
) -> list[Comparison]:
    found = [_overall(dial, rows, seen, spread)]
    if rows.batch.task.score_keys:
        found.append(_against_scores(dial, rows, spread))
    return found


def of_plans(
    plans: Plans, multipliers: Array, seen: WeightedRows, spread: Spread
) -> list[Comparison]:
    """The comparisons over all budgets on every row, for the plans at these multipliers."""
    predicted = np.array(list(map(plans.expected, multipliers)))
    dial = _Lottery(list(map(plans.at, multipliers)), predicted, np.ones(len(predicted), bool))
    return _over_all_budgets(dial, plans.rows, seen, spread)


def rows_needed(
    overall: Comparison, logged: int, rows: WeightedRows, seen: WeightedRows, spread: Spread
) -> RowsNeeded | None:
    """From the comparison on these `rows`, if it shows no gain and more of them could show one."""
    tried = np.flatnonzero(seen.models.tried)
    rewards = seen.constant_means[tried, REWARD]
    gap, slight = np.ptp(rewards), USEFUL_DEVIATIONS * seen.batch.reward.std()
    useful = max(USEFUL_SHARE * gap, slight, overall.gain)
    if overall.gain_low > 0 or not useful:
        return None
    own = overall.gain_high - overall.gain
    of_the_gap = 0.0
    if len(tried) > 1:
        usual = seen.best_constants()[0]
        other = max(tried[tried != usual], key=lambda action: seen.constant_means[action, REWARD])
        contrast = Scores.gap(*(rows.scores(rows.where_compared(a)) for a in (other, usual)))
        if CHOOSING * spread.irreducible(contrast) > useful:
            return None
        of_the_gap = spread.half_width(contrast.values[:, REWARD], contrast, TAIL)

    def rows_for(gain: float, half: float) -> int:
        errors = (special.ndtri(1 - TAIL) + special.ndtri(POWER)) / special.ndtri(1 - TAIL)
        return int(float(f"{logged * (errors * half / gain) ** 2:.2g}"))

    # A policy that has learned to choose nothing is measured closely, which settles nothing.
    least = rows_for(useful, max(own, CHOOSING * of_the_gap))
    # Luck may have raised the useful gain, and a larger log's folds may choose less alike.
    lasting = max(USEFUL_SHARE * (gap - of_the_gap / 2), slight, overall.gain - own / 2)
    enough = rows_for(lasting or useful, max(own, UNSTEADY * CHOOSING * of_the_gap))
    return RowsNeeded(float(useful), least, enough)


def comparisons(
    policy: Policy,
    scores: list[Scores],
    rows: WeightedRows,
    seen: WeightedRows,
    spread: Spread,
    budgets: list[Costs],
    overall: list[Comparison],
) -> Iterator[Comparison]:
    """The comparisons of its settings' `scores`. The `seen` rows say which constants are best."""
    certificate, task = policy.certificate, rows.batch.task
    settings, numbers = certificate.settings, [m.setting for m in certificate.settings]
    bounds = np.array([m.cost_bound for m in settings])
    on_seen = [
        seen.own(seen.predicted, each).mean(0) for each in seen.actions(policy.family, numbers)
    ]
    dial = _Lottery(
        scores,
        np.column_stack([[m.dial_reward for m in settings], np.array(on_seen)[:, COSTS]]),
        np.array([m in certificate.corners for m in settings]),
    )
    constants = _constants(rows, seen)

    def always(action: int) -> str:
        where = " where allowed" * (not rows.batch.allowed[:, action].all())
        return f"always {task.actions.label(action)}{where}"

    def against(kind: str, name: str, baseline: Scores) -> Comparison:
        cost = baseline.mean[COSTS]
        budget = as_costs(dial.weights(cost) @ bounds)
        return _compared(kind, name, budget, [(dial.costing(cost), _Point(baseline))], spread)

    yield from overall or _over_all_budgets(dial, rows, seen, spread)
    yield against("logging", LOGGER_NAMES[logger_of(task)], rows.as_logged())
    for action in range(len(task.actions)):
        yield against("constant", always(action), rows.scores(rows.always(action)))
    for budget, weights in zip(budgets, certificate.solve(np.array(budgets)).weights, strict=True):
        yield _compared("random", AT_RANDOM, budget, [_at_random(dial, constants, weights)], spread)
    cheapest, name = _Point(constants.members[0]), always(seen.best_constants()[0])
    for m in certificate.corners:
        own = _Point(scores[settings.index(m)])
        yield _compared("cheapest", name, m.cost_bound, [(own, cheapest)], spread)

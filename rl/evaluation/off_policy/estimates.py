"""A certified dial from logs."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.transitions import Transitions
from rl.evaluation.certificate.assumptions import no_incident
from rl.evaluation.certificate.corners import MAX_CERTIFIED_SETTINGS, significant_corners
from rl.evaluation.off_policy.choices import LoggedChoices
from rl.evaluation.off_policy.doubly_robust import Estimate, MatchedModel, Ranges
from rl.evaluation.off_policy.exact_bounds import exact_bound_for
from rl.evaluation.off_policy.weighting import WeightedRows, estimate_of
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.coverage import coverage_set
from rl.policy.dial import Certificate, Certified, Measurement
from rl.policy.families.base import Family
from rl.policy.families.pool import keeping, members_of
from rl.policy.families.uplift import UpliftFamily
from rl.policy.totals import under_limit
from rl.types import Array

TAIL = 0.025  # on each side of a 95% interval
THIN = (
    "Some budgets are not certified, because too few logged episodes act as the policy would there "
    "or reach the states that it would. Logs that try its actions more often would change that."
)
STATES_CHECKED = 20_000
ROUNDING = 0.1  # estimates of a cost that differ by this share of their margin count as equal


class _Evidence(NamedTuple):
    """What the held-out episodes show of the settings that the training episodes chose."""

    settings: list[int]
    fallback: int
    pilot: Array  # every setting's reward and costs on the training episodes
    reward: Array
    cost: Array  # [settings, costs]
    bounds: Array
    trusted: Array
    episodes: int
    method: str
    kind: Certified = "approximate"


def estimated_certificate(
    family: Family,
    training: Transitions,
    held_out: Transitions,
    discounts: tuple[float, float],
    confidence: float,
) -> tuple[Certificate, Array]:
    """The `training` episodes choose the settings, and only the `held_out` ones bound them.

    It also returns every setting's (reward, cost) on the training episodes.
    """
    first, second = (under_limit(family.task, batch) for batch in (training, held_out))
    ranges = ranges_of([first, second], discounts)[COSTS]
    if isinstance(only := members_of(family)[0], UpliftFamily):
        found = _by_weighting(only, first, second, ranges, confidence)
    else:
        found = _by_matching(family, training, held_out, discounts, ranges, confidence)
    task, measured = family.task, []
    maxima = np.array([None] if task.continuing else task.maxima, float)
    for i, k in enumerate(found.settings):
        sure = family.never_costs(k)
        cost, bounds = (
            each * (not sure) for each in (found.cost[i], np.fmin(found.bounds[i], maxima))
        )
        own = family.label(k), float(found.reward[i]), as_costs(cost), as_costs(bounds)
        trusted = bool(found.trusted[i]) or task.max_cost == 0 or sure
        pilot = float(found.pilot[k, REWARD])
        measured.append(Measurement(k, *own, found.episodes, pilot, trusted, sure=sure))
    certificate = Certificate(
        found.kind, found.method, confidence, discounts[1], tuple(measured), found.fallback
    ).for_task(task)
    if caveats := no_incident(task, np.vstack([first.costs, second.costs])):
        return replace(certificate, kind="no", caveats=tuple(caveats)), found.pilot
    thin = (THIN,) if not all(m.trusted for m in certificate.corners) else ()
    return replace(certificate, caveats=thin), found.pilot


def _bounds(costs: Sequence[Estimate], ranges: Sequence[Ranges], confidence: float) -> Array:
    """They hold all at once, and none is inside the 95% interval that is shown beside it."""
    return _upper(costs, ranges, min(TAIL, (1 - confidence) / len(costs) / len(costs[0].mean)))


def _upper(costs: Sequence[Estimate], ranges: Sequence[Ranges], risk: float) -> Array:
    each = zip(costs, ranges, strict=True)
    return np.column_stack([cost.mean + cost.margin(own, risk) for cost, own in each])


def _measured(
    costs: Sequence[Estimate], ranges: Sequence[Ranges], confidence: float
) -> tuple[Array, Array, Array]:
    """The means, the bounds, and which settings are trusted."""
    trusted = np.all([cost.trusted for cost in costs], axis=0)
    return np.column_stack([c.mean for c in costs]), _bounds(costs, ranges, confidence), trusted


def _by_weighting(
    family: UpliftFamily,
    training: Transitions,
    held_out: Transitions,
    ranges: list[Ranges],
    confidence: float,
) -> _Evidence:
    """The model's own rewards shape the dial, since noisy ones would throw its ranking away."""
    settings, seen = list(range(len(family.knobs))), seen_by(family, training)
    pilot = np.array([seen.own(seen.cautious, seen.actions(k)).mean(axis=0) for k in settings])
    rows = WeightedRows.of(family, held_out)
    scores = [rows.scores(rows.actions(k)) for k in settings]
    reward, *costs = (estimate_of(scores, signal) for signal in range(pilot.shape[1]))
    for c, own in enumerate(costs):
        costs[c] = replace(own, mean=never_negative(own.mean, [training, held_out], COST + c))
    cost, bounds, trusted = _measured(costs, ranges, confidence)
    means = settings, 0, pilot, reward.mean, cost
    if not (exact := exact_bound_for(rows)):
        return _Evidence(*means, bounds, trusted, len(rows), "doubly robust weighting")
    (method, bound), risk = exact, (1 - confidence) / bounds.size
    for k in settings:
        uses = np.bincount(seen.actions(k), minlength=len(family.tried)) / len(seen)
        bounds[k] = [bound(rows, k, uses, risk, c) for c in range(len(costs))]
    return _Evidence(*means, bounds, np.ones(len(settings), bool), len(rows), method, "exact")


def seen_by(family: UpliftFamily, training: Transitions) -> WeightedRows:
    """Enough training rows for the model's mean predictions."""
    return WeightedRows.of(family, training.take(np.s_[:STATES_CHECKED]))


def never_negative(means: Array, logs: Sequence[Transitions], signal: int) -> Array:
    return means.clip(0) if all(batch.signals[:, signal].min() >= 0 for batch in logs) else means


def _by_matching(
    family: Family,
    training: Transitions,
    held_out: Transitions,
    discounts: tuple[float, float],
    ranges: list[Ranges],
    confidence: float,
) -> _Evidence:
    each = [
        _estimates(LoggedChoices.of(one, training), training, range(len(one.knobs)), discounts)
        for one in members_of(family)
    ]
    reward, *costs = map(_side_by_side, zip(*each, strict=True))
    means = np.column_stack([signal.mean for signal in (reward, *costs)])
    # A setting must not pass for safe just because its own estimate is vague.
    cautious = np.column_stack([reward.mean, _upper(costs, ranges, TAIL)])
    trusted = np.all([cost.trusted for cost in costs], axis=0)
    if costs[1:]:
        usable, limit = (
            np.flatnonzero(trusted >= trusted.any()),
            MAX_CERTIFIED_SETTINGS * len(costs),
        )
        corners = usable[coverage_set(cautious[usable], limit)].tolist()
        fallback = corners[0]
    else:
        sure = np.array([family.never_costs(k) for k in range(len(means))])
        means[sure, COST] = cautious[sure, COST] = 0
        corners, fallback = _corners(reward, means[:, COST], cautious, trusted, sure)

    kept, number = keeping(family, corners)
    choices = LoggedChoices.of(kept, held_out, renumbered := [number[k] for k in corners])
    reward, *costs = _estimates(choices, training, renumbered, discounts)
    measured, episodes = _measured(costs, ranges, confidence), choices.batch.episodes
    found = corners, fallback, means, reward.mean, *measured
    return _Evidence(*found, episodes, "doubly robust matching")


def _corners(
    reward: Estimate, cost: Array, cautious: Array, trusted: Array, sure: Array
) -> tuple[list[int], int]:
    """For one cost: the settings to bound, and the fallback."""
    safest = cautious[:, COST].argmin()
    alike = cost <= cost[safest] + ROUNDING * (cautious[safest, COST] - cost[safest])
    safe = sure if sure.any() else alike & (trusted >= trusted[safest])
    fallback = int(np.where(safe, reward.mean - reward.error, -np.inf).argmax())
    worthwhile = reward.mean >= reward.mean[fallback]
    usable = np.flatnonzero(worthwhile & (trusted >= trusted[fallback]))
    hull = usable[significant_corners(cautious[usable], int(usable.searchsorted(fallback)))]
    return list(dict.fromkeys([*hull.tolist(), int(reward.mean.argmax())])), fallback


def _estimates(
    choices: LoggedChoices,
    training: Transitions,
    settings: Sequence[int],
    discounts: tuple[float, float],
) -> list[Estimate]:
    return MatchedModel(choices, training).estimates(choices.setting_starts(settings), *discounts)


def _side_by_side(parts: Sequence[Estimate]) -> Estimate:
    columns = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Estimate))
    return Estimate(*columns)


def ranges_of(logs: Sequence[Transitions], discounts: tuple[float, float]) -> list[Ranges]:
    """Those of the reward and of each cost, going by the logs."""
    found = []
    for i, most in enumerate((None, *logs[0].task.maxima)):
        signals, known = [batch.signals[:, i] for batch in logs], most or 0.0
        totals = [b.totals(x, discounts[i > 0]) for b, x in zip(logs, signals, strict=True)]
        step, episode = (float(np.ptp(np.concatenate(each))) for each in (signals, totals))
        found.append(Ranges(step or known, max(step, episode, known)))
    return found


def on_dial(certificate: Certificate, values: Array, budgets: list[Costs]) -> Array:
    """From a value for each of the certificate's settings, on the last axis, to one per budget."""
    return values @ certificate.chances(np.array(budgets, float)).T

"""A certified dial from logs."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.evaluation.certificate.assumptions import NO_INCIDENT
from rl.evaluation.certificate.corners import significant_corners
from rl.evaluation.off_policy.choices import LoggedChoices
from rl.evaluation.off_policy.doubly_robust import Estimate, MatchedModel, Ranges
from rl.evaluation.off_policy.exact_bounds import exact_bound_for
from rl.evaluation.off_policy.weighting import WeightedRows, estimate_of
from rl.ops.bellman import COST, REWARD
from rl.policy.dial import Certificate, Certified, Measurement
from rl.policy.families.base import Family
from rl.policy.families.pool import keeping, members_of
from rl.policy.families.uplift import UpliftFamily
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
    pilot: Array  # every setting's (reward, cost) on the training episodes
    reward: Array
    cost: Array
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
    ranges = ranges_of([training, held_out], discounts)[1]
    if isinstance(only := members_of(family)[0], UpliftFamily):
        found = _by_weighting(only, training, held_out, ranges, confidence)
    else:
        found = _by_matching(family, training, held_out, discounts, ranges, confidence)
    maximum = None if family.task.continuing else family.task.max_cost
    measured = tuple(
        Measurement(
            k,
            family.label(k),
            float(found.reward[i]),
            float(found.cost[i]),
            float(found.bounds[i] if maximum is None else min(found.bounds[i], maximum)),
            found.episodes,
            pilot_reward=float(found.pilot[k, 0]),
            trusted=bool(found.trusted[i]) or family.task.max_cost == 0,
        )
        for i, k in enumerate(found.settings)
    )
    certificate = Certificate(
        found.kind, found.method, confidence, discounts[1], measured, found.fallback
    )
    if family.task.max_cost is None and not (training.cost.any() or held_out.cost.any()):
        return replace(certificate, kind="no", caveats=(NO_INCIDENT,)), found.pilot
    thin = (THIN,) if not all(m.trusted for m in certificate.corners) else ()
    return replace(certificate, caveats=thin), found.pilot


def _bounds(cost: Estimate, ranges: Ranges, confidence: float) -> Array:
    """They hold all at once, and none is inside the 95% interval that is shown beside it."""
    return cost.mean + cost.margin(ranges, min(TAIL, (1 - confidence) / len(cost.mean)))


def _by_weighting(
    family: UpliftFamily,
    training: Transitions,
    held_out: Transitions,
    ranges: Ranges,
    confidence: float,
) -> _Evidence:
    """The model's own rewards shape the dial, since noisy ones would throw its ranking away."""
    settings, seen = list(range(len(family.knobs))), seen_by(family, training)
    pilot = np.array([seen.own(seen.cautious, seen.actions(k)).mean(axis=0) for k in settings])
    rows = WeightedRows.of(family, held_out)
    scores = [rows.scores(rows.actions(k)) for k in settings]
    reward, cost = (estimate_of(scores, signal) for signal in (REWARD, COST))
    means = settings, 0, pilot, reward.mean, never_negative(cost.mean, [training, held_out], "cost")
    if not (exact := exact_bound_for(rows)):
        bounds = _bounds(replace(cost, mean=means[-1]), ranges, confidence)
        return _Evidence(*means, bounds, cost.trusted, len(rows), "doubly robust weighting")
    method, bound = exact
    uses = [np.bincount(seen.actions(k), minlength=len(family.tried)) / len(seen) for k in settings]
    bounds = np.array([bound(rows, k, uses[k], (1 - confidence) / len(uses)) for k in settings])
    return _Evidence(*means, bounds, np.ones(len(settings), bool), len(rows), method, "exact")


def seen_by(family: UpliftFamily, training: Transitions) -> WeightedRows:
    """Enough training rows for the model's mean predictions."""
    return WeightedRows.of(family, training.take(np.s_[:STATES_CHECKED]))


def never_negative(means: Array, logs: Sequence[Transitions], signal: str) -> Array:
    return means.clip(0) if all(getattr(batch, signal).min() >= 0 for batch in logs) else means


def _by_matching(
    family: Family,
    training: Transitions,
    held_out: Transitions,
    discounts: tuple[float, float],
    ranges: Ranges,
    confidence: float,
) -> _Evidence:
    each = [
        _estimates(LoggedChoices.of(one, training), training, range(len(one.knobs)), discounts)
        for one in members_of(family)
    ]
    reward, cost = map(_side_by_side, zip(*each, strict=True))
    means = np.column_stack([reward.mean, cost.mean])
    # A setting must not pass for the safest just because its own estimate is vague.
    margin = cost.margin(ranges, TAIL)
    safest = (cost.mean + margin).argmin()
    safe = (cost.mean <= cost.mean[safest] + ROUNDING * margin[safest]) & (
        cost.trusted >= cost.trusted[safest]
    )
    fallback = int(np.where(safe, reward.mean - reward.error, -np.inf).argmax())
    cautious = np.column_stack([reward.mean, cost.mean + margin])
    worthwhile = reward.mean >= reward.mean[fallback]
    usable = np.flatnonzero(worthwhile & (cost.trusted >= cost.trusted[fallback]))
    hull = usable[significant_corners(cautious[usable], int(usable.searchsorted(fallback)))]
    corners = list(dict.fromkeys([*hull.tolist(), int(reward.mean.argmax())]))

    kept, number = keeping(family, corners)
    choices = LoggedChoices.of(kept, held_out)
    reward, cost = _estimates(choices, training, [number[k] for k in corners], discounts)
    measured = reward.mean, cost.mean, _bounds(cost, ranges, confidence), cost.trusted
    episodes = choices.batch.episodes
    return _Evidence(corners, fallback, means, *measured, episodes, "doubly robust matching")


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
    """Those of the reward and of the cost, going by the logs."""
    found, maximum = [], logs[0].task.max_cost or 0.0
    for name, discount, known in ("reward", discounts[0], 0.0), ("cost", discounts[1], maximum):
        signals = [getattr(batch, name) for batch in logs]
        totals = [batch.totals(x, discount) for batch, x in zip(logs, signals, strict=True)]
        step, episode = (float(np.ptp(np.concatenate(each))) for each in (signals, totals))
        found.append(Ranges(step or known, max(step, episode, known)))
    return found


def on_dial(certificate: Certificate, values: Array, budgets: list[float]) -> Array:
    """From a value for each of the certificate's settings, on the last axis, to one per budget."""
    low, high, p_high = certificate.mixture(np.array(budgets, float))
    position = {m.setting: i for i, m in enumerate(certificate.settings)}
    low, high = (values[..., [position[k] for k in each]] for each in (low, high))
    return low + p_high * (high - low)

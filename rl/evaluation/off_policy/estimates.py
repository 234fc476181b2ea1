"""A dial from logs, its frontier, and warnings about what the logs cannot show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.evaluation.certificate.assumptions import NO_INCIDENT
from rl.evaluation.certificate.corners import significant_corners
from rl.evaluation.off_policy.choices import LoggedChoices
from rl.evaluation.off_policy.doubly_robust import Estimate, MatchedModel, Ranges
from rl.policy.dial import Certificate, Measurement
from rl.policy.families.base import Family
from rl.policy.families.q_values import with_q_values
from rl.types import Array

METHOD = "doubly robust matching"
TAIL = 0.025  # on each side of a 95% interval
WIDE = 0.5  # an interval's half-width, in standard deviations of one episode's total
THIN = (
    "Some budgets are not certified, because too few logged episodes act as the policy would there "
    "or reach the states that it would. Logs that try its actions more often would change that."
)
MOSTLY = 0.5
STATES_CHECKED = 20_000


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
    everything = range(len(family.knobs))
    reward, cost = _estimates(LoggedChoices.of(family, training), training, everything, discounts)
    ranges = ranges_of([training, held_out], discounts)[1]
    means = np.column_stack([reward.mean, cost.mean])
    # A setting must not pass for the safest just because its own estimate is vague.
    margin = cost.margin(ranges, TAIL)
    safest = (cost.mean + margin).argmin()
    safe = (cost.mean <= cost.mean[safest] + margin[safest] / 2) & (
        cost.trusted >= cost.trusted[safest]
    )
    fallback = int(np.where(safe, reward.mean - reward.error, -np.inf).argmax())
    cautious = np.column_stack([reward.mean, cost.mean + margin])
    worthwhile = reward.mean >= reward.mean[fallback]
    usable = np.flatnonzero(worthwhile & (cost.trusted >= cost.trusted[fallback]))
    hull = usable[significant_corners(cautious[usable], int(usable.searchsorted(fallback)))]
    corners = list(dict.fromkeys([*hull.tolist(), int(reward.mean.argmax())]))

    choices = LoggedChoices.of(family, held_out)
    reward, cost = _estimates(choices, training, corners, discounts)
    # A bound is never inside the 95% interval that is shown beside it.
    bounds = cost.mean + cost.margin(ranges, min(TAIL, (1 - confidence) / len(corners)))
    if (maximum := family.task.max_cost) is not None and not family.task.continuing:
        bounds = np.minimum(bounds, maximum)
    measured = tuple(
        Measurement(
            k,
            family.label(k),
            float(reward.mean[i]),
            float(cost.mean[i]),
            float(bounds[i]),
            choices.batch.episodes,
            pilot_reward=float(means[k, 0]),
            trusted=bool(cost.trusted[i]) or maximum == 0,
        )
        for i, k in enumerate(corners)
    )
    has_evidence = maximum is not None or training.cost.any() or held_out.cost.any()
    certificate = Certificate("approximate", METHOD, confidence, discounts[1], measured, fallback)
    if not has_evidence:
        return replace(certificate, kind="no", caveats=(NO_INCIDENT,)), means
    thin = (THIN,) if not all(m.trusted for m in certificate.corners) else ()
    return replace(certificate, caveats=thin), means


def _estimates(
    choices: LoggedChoices,
    training: Transitions,
    settings: Sequence[int],
    discounts: tuple[float, float],
) -> list[Estimate]:
    return MatchedModel(choices, training).estimates(choices.setting_starts(settings), *discounts)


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


def standard_errors(refits: Array) -> Array:
    """A refit's own spread is the estimate's error, so it does not shrink with more refits."""
    return refits.std(axis=0, ddof=1) * (1 + 1 / len(refits)) ** 0.5


def too_wide(name: str, half: Array, budgets: list[float], totals: Array) -> list[str]:
    """A warning for budgets with wide intervals. `totals` are the logged episodes' own."""
    if not (wide := (half > WIDE * totals.std()) & (totals.std() > 0)).any():
        return []
    return [
        f"Coverage is too thin to say what the {name} is at these budgets: {_some(budgets, wide)}. "
        f"Estimates there may be off by {half.max():.3g}. More logs, or more varied ones, would "
        "narrow that."
    ]


def disagreement(
    name: str, mean: Array, half: Array, refits: Array, budgets: list[float]
) -> list[str]:
    """A warning for budgets where the two estimates' intervals do not meet."""
    gap = np.abs(refits.mean(axis=0) - mean)
    theirs = special.stdtrit(len(refits) - 1, 1 - TAIL) * standard_errors(refits)
    if not (apart := gap > half + theirs + 0.01 * np.abs(mean).max() + 1e-9).any():
        return []
    return [
        f"The doubly robust and the fitted estimates of the {name} disagree, by up to "
        f"{gap[apart].max():.3g}, at these budgets: {_some(budgets, apart)}. Trust neither there "
        "until the policy has been tried."
    ]


def _some(budgets: list[float], chosen: Array) -> str:
    return listed(f"{budget:g}" for budget in np.array(budgets)[chosen])


def left_untried(any_family: Family, batch: Transitions) -> list[str]:
    """A warning that names the actions which the logs do not support in most states."""
    rows = batch.take(np.arange(0, len(batch), -(-len(batch) // STATES_CHECKED)))
    if not (family := with_q_values(any_family)) or not family.support:
        return []
    supported = family.support(family.features(rows.observation, rows.step), rows.allowed)
    barred = 1 - supported.mean(axis=0)
    names = [
        f"{family.task.actions.label(a)} (in {barred[a]:.0%} of states)"
        for a in np.flatnonzero(barred > MOSTLY).tolist()
    ]
    if not names:
        return []
    return [
        f"The logs rarely or never try these actions where the policy could: {listed(names)}. "
        "The policy does not take them there, and no reward is promised for where they lead."
    ]

"""A dial from fitted-Q estimates, and warnings about what the logs cannot show.

`estimates` is [refits, settings or budgets, 2]: (reward, cost).
"""

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.evaluation.certificate.corners import best_of_the_safest, significant_corners
from rl.ops.bellman import COST, REWARD
from rl.policy.dial import Certificate, Measurement
from rl.policy.families.base import Family
from rl.policy.families.q_values import with_q_values
from rl.types import Array

METHOD = "fitted-Q evaluation"
LEAST_EPISODES = 30
UNSEEN_INCIDENTS = 2  # as in `student_bound`
WIDE = 0.5  # an interval's half-width, in standard deviations of one episode's total
MOSTLY = 0.5
STATES_CHECKED = 20_000


def standard_errors(estimates: Array) -> Array:
    """A refit's own spread is the estimate's error, so it does not shrink with more refits."""
    return estimates.std(axis=0, ddof=1) * (1 + 1 / len(estimates)) ** 0.5


def estimated_certificate(
    estimates: Array, labels: list[str], costs_seen: Array, confidence: float, gamma_c: float
) -> Certificate:
    """`costs_seen` holds the total of each episode behind the estimates."""
    means, errors, episodes = estimates.mean(axis=0), standard_errors(estimates), len(costs_seen)
    # A setting must not pass for the safest just because its own estimate is vague.
    fallback = best_of_the_safest(means, np.minimum(errors, errors[means[:, COST].argmin()]))
    corners = significant_corners(means, fallback)
    reach = special.stdtrit(len(estimates) - 1, 1 - (1 - confidence) / len(corners))
    unseen = UNSEEN_INCIDENTS * np.ptp(costs_seen) / (episodes + UNSEEN_INCIDENTS)
    bounds = means[:, COST] + np.hypot(reach * errors[:, COST], unseen)
    measured = tuple(
        Measurement(k, labels[k], *means[k].tolist(), float(bounds[k]), episodes)  # type: ignore[call-arg]
        for k in corners.tolist()
    )
    enough = episodes >= LEAST_EPISODES
    return Certificate(
        "approximate" if enough else "no", METHOD, confidence, gamma_c, measured, fallback
    )


def on_dial(certificate: Certificate, estimates: Array, budgets: list[float]) -> Array:
    """From estimates for each setting to estimates for each budget."""
    low, high, p_high = certificate.mixture(np.array(budgets, float))
    return estimates[:, low] + p_high[:, None] * (estimates[:, high] - estimates[:, low])


def too_wide(estimates: Array, budgets: list[float], totals: Array) -> list[str]:
    """A warning for budgets with wide intervals. `totals` is the logs' own, [episodes, 2]."""
    half = special.stdtrit(len(estimates) - 1, 0.975) * standard_errors(estimates)
    spread = totals.std(axis=0)
    wide = (half > WIDE * spread) & (spread > 0)
    return [
        f"Coverage is too thin to say what the {name} is at these budgets: "
        f"{listed(f'{b:g}' for b in np.array(budgets)[wide[:, signal]])}. Estimates there vary by "
        f"up to ±{half[:, signal].max():.3g}. More logs, or more varied ones, would narrow that."
        for signal, name in ((REWARD, "reward"), (COST, "cost"))
        if wide[:, signal].any()
    ]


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

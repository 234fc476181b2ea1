"""The budgets to evaluate where the user and the task name none."""

from collections.abc import Sequence
from math import floor, log10

import numpy as np

from rl.policy.dial import Certificate

COUNT = 11
NEGLIGIBLE_RISE = 0.005  # a last stretch that adds this share of the dial's rise is left out


def spanning_budgets(certificates: Sequence[Certificate]) -> list[float]:
    """Round numbers from the safest policy's cost to where more budget stops buying reward."""
    safest = min(m.cost for certificate in certificates for m in certificate.settings)
    least = min(certificate.smallest_budget for certificate in certificates)
    high = max(map(_end_of_the_rise, certificates))
    if high <= least:  # there is no trade-off, so they show only where certificates begin
        high = least + max(least - safest, 0.01 * abs(least))
    low = 0.0 if 0 <= safest <= 0.05 * high else least
    if high <= low:
        return [low]
    digits = 1 - floor(log10((high - low) / (COUNT - 1)))
    first = _rounded_up(low, digits)
    step = _rounded_up((high - first) / (COUNT - 1), digits)
    return [round(first + i * step, digits) for i in range(COUNT)]


def _end_of_the_rise(certificate: Certificate) -> float:
    corners = certificate.corners
    rewards = np.array([m.reward if m.pilot_reward is None else m.pilot_reward for m in corners])
    enough = rewards >= rewards[-1] - NEGLIGIBLE_RISE * np.ptp(rewards)
    return corners[enough.argmax()].cost_bound


def _rounded_up(value: float, digits: int) -> float:
    return float(np.ceil(value * 10.0**digits - 1e-9) / 10.0**digits)

"""The budgets to evaluate where the user and the task name none."""

from collections.abc import Sequence
from math import floor, log10

import numpy as np

from rl.policy.dial import Certificate

COUNT = 11


def spanning_budgets(
    certificates: Sequence[Certificate], costs_seen: Sequence[float]
) -> list[float]:
    """Round numbers from the safest policy's cost to the boldest's."""
    measured = [m for certificate in certificates for m in certificate.settings]
    low = min(m.cost for m in measured)
    high = max(*(m.cost_bound for m in measured), *costs_seen)
    if 0 <= low <= 0.05 * high:
        low = 0.0
    else:
        low = min(certificate.smallest_budget for certificate in certificates)
    if high <= low:
        return [low]
    step = (high - low) / (COUNT - 1)
    digits = 1 - floor(log10(step))
    first, step = np.ceil(np.array([low, step]) * 10.0**digits - 1e-9) / 10.0**digits
    return [round(float(first + i * step), digits) for i in range(COUNT)]

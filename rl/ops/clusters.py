"""Standard errors where only whole units of rows are independent."""

import numpy as np

from rl.types import Array


def error_of_sum(values: Array, unit: Array | None) -> float:
    """Without `unit`, each row is one."""
    deviations = values - values.mean()
    return float(np.linalg.norm(deviations if unit is None else np.bincount(unit, deviations)))

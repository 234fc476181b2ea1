"""Rows in groups: whether those of a group are alike, and standard errors where they are."""

import numpy as np
from scipy import special

from rl.types import Array


def error_of_sum(values: Array, unit: Array | None) -> float:
    """Without `unit`, each row is one."""
    deviations = values - values.mean()
    return float(np.linalg.norm(deviations if unit is None else np.bincount(unit, deviations)))


def is_constant_within(group: Array, values: Array) -> bool:
    one = np.empty(group.max() + 1, values.dtype)
    one[group] = values
    return bool((one[group] == values).all())


def p_value_of_groups(group: Array, values: Array) -> float:
    """How often luck alone would set the groups' means so far apart, by an F-test."""
    values, groups = values.astype(float), np.count_nonzero(sizes := np.bincount(group))
    if not np.ptp(values) or not 1 < groups < len(values):
        return 1.0
    means = (np.bincount(group, values) / sizes.clip(1))[group]
    between = ((means - values.mean()) ** 2).sum() / (groups - 1)
    within = ((values - means) ** 2).sum() / (len(values) - groups)
    ratio = between / max(within, 1e-9 * between)
    return float(special.fdtrc(groups - 1, len(values) - groups, ratio))

"""The best single setting of a tuned rule at each budget, whether or not the policy plays it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Gain
from rl.evidence.base import TAIL
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array

Parameters = dict[str, Any]

ROUNDING = 1e-9  # as a share of the budget


def with_best_parameters(
    gains: Sequence[Gain], parameters: Sequence[Parameters], draws: Array
) -> tuple[Gain, ...]:
    """The gains, where each budget's names the rule's best setting for that budget.

    `draws` is [draws, settings, 1 + costs], and the first holds the means as they were measured.
    """
    rewards = draws[0, :, REWARD]
    high_costs = np.quantile(draws[..., COSTS], 1 - TAIL, axis=0, method="nearest")

    def best_within(budget: Costs) -> Parameters | None:
        allowed = np.add(budget, ROUNDING * np.abs(budget))
        within = np.flatnonzero((high_costs <= allowed).all(axis=1))
        return parameters[within[rewards[within].argmax()]] if len(within) else None

    return tuple(
        replace(gain, parameters=best_within(gain.budget))
        if gain.kind == "budget" and gain.budget
        else gain
        for gain in gains
    )

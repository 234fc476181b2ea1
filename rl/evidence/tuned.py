"""The best single setting of a tuned incumbent at each budget, whether or not it is played."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.risk import ROUNDING
from rl.data.summaries import Gain
from rl.evidence.base import TAIL
from rl.ops.bellman import COSTS, REWARD
from rl.ops.coverage import Survey
from rl.types import Array

Parameters = dict[str, Any]


def settings_to_measure(means: Array, budgets: Sequence[Costs], most: int) -> list[int]:
    """By the `means` from tuning, the frontier's corners, and then each budget's best setting.

    A setting between two corners adds nothing to a mixture, yet may be the best on its own.
    """
    chosen = Survey.of(means, named=np.array(budgets)).covering(most).tolist()
    ranked = [_ranked_within(means[:, REWARD], means[:, COSTS], budget) for budget in budgets]
    chosen += [settings[0] for settings in ranked if settings]
    # Tuning's means are noisy, so the best may turn out to cost more than its budget.
    chosen += [settings[1] for settings in ranked if len(settings) > 1]
    return list(dict.fromkeys(chosen))[:most]


def with_best_parameters(
    gains: Sequence[Gain], parameters: Sequence[Parameters | None], draws: Array
) -> tuple[Gain, ...]:
    """The gains, where each budget's names the rival's best setting for that budget.

    `draws` is [draws, settings, 1 + costs], and the first holds the means as they were measured.
    """
    rewards = draws[0, :, REWARD]
    high_costs = np.quantile(draws[..., COSTS], 1 - TAIL, axis=0, method="nearest")

    def best_parameters(budget: Costs) -> Parameters | None:
        ranked = _ranked_within(rewards, high_costs, budget)
        return parameters[ranked[0]] if ranked else None

    return tuple(
        replace(gain, parameters=best_parameters(gain.budget))
        if gain.kind == "budget" and gain.budget
        else gain
        for gain in gains
    )


def _ranked_within(rewards: Array, costs: Array, budget: Costs) -> list[int]:
    """The settings whose costs are within the budget, by falling reward."""
    allowed = np.add(budget, ROUNDING * np.abs(budget))
    within = np.flatnonzero((costs <= allowed).all(axis=1))
    return within[np.argsort(-rewards[within], kind="stable")].tolist()

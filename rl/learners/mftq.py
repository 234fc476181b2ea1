"""Fitted-Q with one head per multiplier, a relative of multi-objective fitted-Q.

Head k holds the reward and the cost of the policy that is greedy for reward - λk * cost. All
heads share one network, and every transition trains them all.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.kinds import NonNegative
from rl.learners.base import Fit, Problem
from rl.learners.fitted import Fitted, Heads, curve_table, iterate
from rl.learners.survey import greedy_for, survey
from rl.policy.families import MultiplierFamily


@dataclass(frozen=True)
class Mftq(Fitted):
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 201)] | None = None
    heads: Heads = 21  # how many multipliers to choose, where none are listed

    def fit(self, problem: Problem) -> Fit:
        multipliers, weight_decay = self.prices(problem)
        greedy = greedy_for(multipliers)
        fit = iterate("mftq", self, problem, len(multipliers), greedy, weight_decay)
        family = MultiplierFamily(problem.batch.task, problem.features, (fit.q,), multipliers)
        chosen = {"multipliers": multipliers.tolist(), "weight_decay": weight_decay}
        return Fit(family, curve_table({"mftq": fit}), chosen)

    def prices(self, problem: Problem) -> tuple[np.ndarray, float]:
        """The multipliers and the weight decay: as set, or else from a survey."""
        if self.multipliers and self.weight_decay is not None:
            return np.unique(self.multipliers).astype(float), self.weight_decay
        found = survey(self, problem)
        listed = self.multipliers or found.multipliers(self.heads)
        return np.unique(listed).astype(float), found.weight_decay

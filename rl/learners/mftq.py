"""Fitted-Q with one head per multiplier, a relative of multi-objective fitted-Q.

Head k holds the reward and the cost of the policy that is greedy for reward - λk * cost. All
heads share one network, and every transition trains them all.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.kinds import Array, NonNegative
from rl.learners.adapting import adapted
from rl.learners.base import Fit, Problem
from rl.learners.fitted import Fitted, curve_table, iterate
from rl.learners.regularisation import Regularisation
from rl.learners.survey import greedy_for, survey
from rl.policy.families import MultiplierFamily


@dataclass(frozen=True)
class Mftq(Fitted):
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 201)] | None = None

    def fit(self, problem: Problem) -> Fit:
        if known := self.source_multipliers(problem):
            return adapted("mftq", self, problem, [greedy_for(np.array(known))])
        multipliers, remedy = self.prices(problem)
        problem, greedy = remedy.applied(problem, self), greedy_for(multipliers)
        fit = iterate("mftq", self, problem, len(multipliers), greedy, remedy.weight_decay)
        family = MultiplierFamily(problem.batch.task, problem.features, (fit.q,), multipliers)
        chosen = remedy.chosen() | {"multipliers": multipliers.tolist()}
        return Fit(family, curve_table({"mftq": fit}), chosen)

    def source_multipliers(self, problem: Problem) -> list[float]:
        source = problem.source[0] if problem.source else None
        return source.multipliers.tolist() if isinstance(source, MultiplierFamily) else []

    def prices(self, problem: Problem) -> tuple[Array, Regularisation]:
        """The multipliers and the regularisation: as set, or else from a survey."""
        if self.multipliers and self.weight_decay is not None:
            return np.unique(self.multipliers).astype(float), Regularisation(self.weight_decay)
        found = survey(self, problem)
        listed = self.multipliers or found.multipliers(self.heads)
        return np.unique(listed).astype(float), found.regularisation

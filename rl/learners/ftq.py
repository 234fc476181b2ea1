"""The baseline: plain fitted-Q on reward - λ * cost, with a network of its own for each λ."""

from dataclasses import dataclass

import numpy as np

from rl.kinds import Count
from rl.learners.adapting import adapted
from rl.learners.base import Fit, Problem
from rl.learners.fitted import Heads, curve_table, iterate
from rl.learners.mftq import Mftq
from rl.learners.survey import greedy_for
from rl.policy.families import MultiplierFamily


@dataclass(frozen=True)
class Ftq(Mftq):
    heads: Heads = 8
    updates: Count = 6_000

    def seconds_needed(self, actions: int) -> float:
        return len(self.multipliers or range(self.heads)) * super().seconds_needed(actions)

    def fit(self, problem: Problem) -> Fit:
        if known := self.source_multipliers(problem):
            return adapted("ftq", self, problem, [greedy_for(np.array([price])) for price in known])
        multipliers, remedy = self.prices(problem)
        problem, fits = remedy.applied(problem, self), {}
        for k, multiplier in enumerate(multipliers):
            name = f"ftq {k + 1} of {len(multipliers)}"
            greedy = greedy_for(np.array([multiplier]))
            fits[name] = iterate(name, self, problem, 1, greedy, remedy.weight_decay)
        networks = tuple(fit.q for fit in fits.values())
        family = MultiplierFamily(problem.batch.task, problem.features, networks, multipliers)
        chosen = remedy.chosen() | {"multipliers": multipliers.tolist()}
        return Fit(family, curve_table(fits), chosen)

"""Fitted-Q with one head per multiplier, a relative of multi-objective fitted-Q.

Head k holds the reward and the cost of the policy that is greedy for reward - λk * cost. All
heads share one network, and every transition trains them all. With several costs, λk is a vector.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rl.data.costs import plain
from rl.families.multiplier import MultiplierFamily
from rl.learners.base import Fit
from rl.learners.fitted.iteration import FittedQ, iterate_each
from rl.learners.fitted.pilot import pilot_fit
from rl.learners.fitted.regularisation import Regularisation
from rl.learners.fitted.targets import Backup, penalised_backup
from rl.learners.multipliers import Multipliers, distinct
from rl.learners.problem import Problem
from rl.learners.regression import usual_multiplier
from rl.types import Array


@dataclass(frozen=True)
class Mftq(FittedQ):
    """One network, with a head for each vector of multipliers."""

    name = "mftq"

    # The values of λ. By default, `heads` of them cover the range in which the cost responds.
    multipliers: Multipliers | None = None

    def fit_batch(self, problem: Problem) -> Fit:
        listed: Any = self.multipliers
        if listed and self.weight_decay is not None:
            regularisation = Regularisation(self.weight_decay)
        else:
            # A short first fit finds the useful range of λ and how to regularise.
            pilot = pilot_fit(self, problem)
            listed = listed or pilot.multipliers(self.heads)
            regularisation = pilot.survey.regularisation
        multipliers = distinct(listed, problem.batch.task)
        gap_share = self.gap_share_for(problem)
        problem = regularisation.applied(problem, self)

        backups = self._backups(multipliers, gap_share, problem)
        heads = len(multipliers) // len(backups)
        networks, curves = iterate_each(self, problem, backups, heads, regularisation.weight_decay)

        family = MultiplierFamily(
            problem.batch.task, problem.features, networks, multipliers, np.array([gap_share])
        )
        chosen = regularisation.chosen() | {"gap_share": gap_share}
        return Fit(family, curves, chosen | {"multipliers": plain(multipliers)})

    def by_network(self, multipliers: Array) -> list[Array]:
        """The [heads, costs] multipliers of each network."""
        return [multipliers]

    def backups(self, family: MultiplierFamily, problem: Problem) -> list[Backup]:
        return self._backups(family.multipliers, family.widening, problem)

    def _backups(self, multipliers: Array, gap_share: float, problem: Problem) -> list[Backup]:
        usual = usual_multiplier(problem)
        return [penalised_backup(each, gap_share, usual) for each in self.by_network(multipliers)]

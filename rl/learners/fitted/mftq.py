"""Fitted-Q with one head per multiplier, a relative of multi-objective fitted-Q.

Head k holds the reward and the cost of the policy that is greedy for reward - λk * cost. All
heads share one network, and every transition trains them all.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Len

from rl.learners.base import Fit, Problem
from rl.learners.fitted.iteration import FittedQ, iterate_each
from rl.learners.fitted.pilot import pilot_fit
from rl.learners.fitted.regularisation import Regularisation
from rl.learners.fitted.targets import Backup, penalised_backup
from rl.learners.regression import usual_price
from rl.policy.families.multiplier import MultiplierFamily
from rl.types import Array, NonNegative


@dataclass(frozen=True)
class Mftq(FittedQ):
    name = "mftq"

    # The values of λ. By default, `heads` of them cover the range in which the cost responds.
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 201)] | None = None

    def fit(self, problem: Problem) -> Fit:
        if self.multipliers and self.weight_decay is not None:
            listed, regularisation = self.multipliers, Regularisation(self.weight_decay)
        else:
            # A short first fit finds the useful range of λ and how to regularise.
            pilot = pilot_fit(self, problem)
            listed = self.multipliers or tuple(pilot.multipliers(self.heads))
            regularisation = pilot.regularisation
        multipliers = np.unique(listed).astype(float)
        problem = regularisation.applied(problem, self)

        groups = self.by_network(multipliers)
        gap_share, usual = self.gap_share_for(problem), usual_price(problem)
        backups = [penalised_backup(group, gap_share, usual) for group in groups]
        networks, curves = iterate_each(
            self, problem, backups, len(groups[0]), regularisation.weight_decay
        )

        task, features = problem.batch.task, problem.features
        family = MultiplierFamily(task, features, networks, multipliers, np.array([gap_share]))
        chosen = regularisation.chosen() | {"gap_share": gap_share}
        return Fit(family, curves, chosen | {"multipliers": multipliers.tolist()})

    def by_network(self, multipliers: Array) -> list[Array]:
        """The multipliers that each network has heads for."""
        return [multipliers]

    def backups(self, family: MultiplierFamily, problem: Problem) -> list[Backup]:
        groups = self.by_network(family.multipliers)
        return [penalised_backup(each, family.widening, usual_price(problem)) for each in groups]

"""From the standard errors of estimates to their margins, with room for rare incidents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.evidence.margins import Ranges, margin_of
from rl.evidence.sequential.estimator import Estimates
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array

RARE_INCIDENTS = 4  # a cost that is worth more of them has shown its spread; set by hand
DRAWS = 4000


@dataclass(frozen=True)
class Margins:
    logs: Sequence[Transitions]  # the held-out ones last
    ranges: Sequence[Ranges]

    def of(self, found: Estimates, alpha: float) -> Array:
        """[policies, 1 + costs]. A constant reward or a rare cost may hide one step's surprise."""
        has_varied = np.ptp(self.logs[-1].reward) > 0
        unseen = np.outer(1 / found.effective_episodes, self._incident_sizes)
        unseen[:, REWARD] *= not has_varied
        unseen[:, COSTS] -= np.abs(found.mean[:, COSTS]) / RARE_INCIDENTS
        incident = np.maximum(found.incident, unseen)
        error = found.error * self.allowance_for_few_units(alpha)
        # The full allowance is for rare incidents. Where they are many, the error has them.
        rarity = np.square(incident) / (np.square(incident) + np.square(error) + 1e-300)
        plain = special.ndtri(1 - alpha) * np.hypot(error, incident)
        return np.asarray(plain + rarity * (margin_of(error, incident, alpha) - plain))

    def allowance_for_few_units(self, alpha: float) -> float:
        """Student's quantile over the normal one."""
        logs = self.logs[-1]
        units = logs.take(logs.step == 0).sampling.independent(logs.episodes)
        return float(special.stdtrit(max(1, units - 1), 1 - alpha) / special.ndtri(1 - alpha))

    @cached_property
    def _incident_sizes(self) -> Array:
        """[1 + costs]: a step's range or, of a cost that occurs, the size that matters most."""
        sizes = np.array([each.step for each in self.ranges])
        cost = np.abs(np.vstack([batch.cost for batch in self.logs]))
        occurs = np.append(False, cost.any(axis=0))
        sizes[occurs] = (np.square(cost).sum(axis=0) / cost.sum(axis=0).clip(1e-300))[occurs[COSTS]]
        return sizes


def share_of(alpha: float, found: Estimates) -> float:
    """Each bound's chance of failing. Settings that share their luck fail together."""
    influence = found.influence[..., COSTS].reshape(len(found.influence), -1)
    covariance = influence.T @ influence + np.diag(np.square(found.doubt[:, COSTS]).ravel())
    scale = np.sqrt(np.diag(covariance)) + 1e-300
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    noise = np.random.default_rng(0).standard_normal((DRAWS, len(scale)))
    worst = (noise @ (vectors * np.sqrt(values.clip(0))).T).max(axis=1)
    return float(max(alpha / len(scale), special.ndtr(-np.quantile(worst, 1 - alpha))))

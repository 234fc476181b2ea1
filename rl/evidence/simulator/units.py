"""The independent units of evidence: episodes, or the held-out scenarios of a sample.

Episodes of one scenario share all that sets it apart, so a thousand of them say no more about the
next scenario than that one's mean does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.scenarios import UNIT, ScenarioMean, ScenarioSummary
from rl.deploy.dial import Certificate
from rl.envs.scenarios import TRAINED, Scenarios
from rl.ops.bellman import COSTS, REWARD
from rl.ops.clusters import means_by
from rl.types import Array, Columns

MOST_WORST = 10  # scenarios that are recorded for each budget
LEAST_FOR_NOISE = 5  # episodes of each scenario, on average
# A margin over its mean cost, times the root of the units. Set by hand on `scenario_promises`.
USUAL_MARGIN = 3.0


@dataclass(frozen=True)
class Units:
    """How the episodes of one seed fall among any scenarios. Rows are in their order, from 0."""

    listed: Scenarios | None = None
    seed: int = 0
    is_exact: bool = False  # whether bounds are

    @property
    def is_sample(self) -> bool:
        return self.listed is not None and self.listed.is_sample

    def order(self, _: int, numbers: range) -> Array:
        """Going round the list is more precise, but an exact bound needs independent episodes."""
        assert self.listed
        if self.is_exact and self.listed.is_world:
            return self.listed.at_random(self.seed, numbers)
        return self.listed.for_evidence(self.seed, numbers)

    def scenarios(self, episodes: int) -> Array:
        return self.order(self.seed, range(episodes))

    def held_out(self, rows: Array) -> Array:
        """The rows that are evidence."""
        return rows[self._of(len(rows)) != TRAINED] if self.is_sample else rows

    def held_out_columns(self, columns: Columns) -> Columns:
        """The same for a table, to which a sample adds each episode's unit."""
        if not self.is_sample:
            return columns
        units = self._of(len(columns["steps"]))
        return {key: each[units != TRAINED] for key, each in (columns | {UNIT: units}).items()}

    def means(self, rows: Array) -> Array:
        """A row for each independent unit that was played."""
        if not self.is_sample:
            return rows
        units = self._of(len(rows))
        return means_by(units[units != TRAINED], rows[units != TRAINED])

    def spread(self, rows: Array) -> Array:
        """`means`, and those of any scenarios that trained, which show how scenarios differ."""
        if not self.is_sample:
            return rows
        units = self._of(len(rows))
        groups = np.where(units == TRAINED, TRAINED - self.scenarios(len(rows)), units)
        return means_by(groups, rows)

    def noise(self, values: Array) -> Array:
        """The values less their scenarios' means, or none where those would absorb too much."""
        if self.listed is None:
            return values
        _, groups = np.unique(self.scenarios(len(values)), return_inverse=True)
        counts = np.bincount(groups)
        if counts.mean() < LEAST_FOR_NOISE:
            return values[:0]
        noise = values - (np.bincount(groups, values) / counts)[groups]
        return np.where(np.abs(noise) > 1e-9 * np.abs(values), noise, 0)

    def aims(self, budgets: Sequence[Costs]) -> Sequence[Costs]:
        """The mean costs that these budgets will buy, given a margin that no episodes shrink."""
        if not (self.listed and self.is_sample):
            return budgets
        factor = 1 + USUAL_MARGIN / self.listed.units**0.5
        return [as_costs(np.minimum(each, np.divide(each, factor))) for each in budgets]

    def summary(
        self, certificate: Certificate, budgets: Sequence[Costs], played: Mapping[int, Columns]
    ) -> ScenarioSummary | None:
        """`played` has the episodes of the settings that the budgets play."""
        if (listed := self.listed) is None:
            return None
        worst: list[ScenarioMean] = []
        counts = []
        for budget in budgets:
            lottery = certificate.lottery(budget)
            count = min(len(played[m.setting]["reward"]) for m, _ in lottery)
            totals = np.zeros((count, 1 + len(budget)))
            for measured, share in lottery:
                own = played[measured.setting]
                totals += share * np.column_stack([own["reward"], own["cost"]])[:count]
            worst += self._worst_of(listed, budget, totals)
            counts.append(count)
        units = len(self.means(np.zeros(min(counts)))) if listed.is_sample else None
        return ScenarioSummary(len(listed), listed.is_world, units, listed.is_split, tuple(worst))

    def _of(self, episodes: int) -> Array:
        """Each episode's unit, or `TRAINED`."""
        assert self.listed
        return self.listed.units_of(self.scenarios(episodes))

    def _worst_of(self, listed: Scenarios, budget: Costs, totals: Array) -> list[ScenarioMean]:
        """Those that cost the most, each cost on its own scale, and then that earn the least."""
        played = self.scenarios(len(totals))
        scenarios, firsts, counts = np.unique(played, return_index=True, return_counts=True)
        by_first_play = firsts.argsort()
        scenarios = scenarios[by_first_play]
        counts = counts[by_first_play]
        means = means_by(played, totals)
        scale = np.maximum(np.abs(budget), np.abs(means[:, COSTS]).mean(axis=0))
        dearness = (means[:, COSTS] / np.where(scale > 0, scale, 1)).max(axis=1)
        is_held_out = np.zeros(len(scenarios), bool)
        if listed.is_sample:
            is_held_out = listed.units_of(scenarios) != TRAINED
        return [
            ScenarioMean(
                as_costs(budget),
                listed.name(scenarios[at]),
                float(means[at, REWARD]),
                as_costs(means[at, COSTS]),
                int(counts[at]),
                bool(is_held_out[at]),
            )
            for at in np.lexsort([means[:, REWARD], -dearness])[:MOST_WORST]
        ]

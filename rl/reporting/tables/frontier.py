"""From episodes to the frontier table, and from seeds to trials. Intervals are 95%.

A column about a cost ends in `.NAME` where there are several, as `cost_low.fuel` does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rl.data.costs import Costs, as_costs, suffixes
from rl.data.extremes import Extremes
from rl.data.risk import ROUNDING, Risk
from rl.data.scenarios import UNIT
from rl.data.summaries import Evaluated
from rl.deploy.dial import Certificate
from rl.evidence.base import TAIL
from rl.evidence.bounds import unseen_scenario
from rl.evidence.settling import more_needed
from rl.ops.bellman import COST, REWARD
from rl.ops.clusters import means_by
from rl.reporting.incumbents import parameter_columns, tuned_by, wording_of
from rl.reporting.results import POLICIES, Results
from rl.reporting.tables.intervals import (
    Ends,
    cost_interval,
    interval_columns,
    mean_interval,
    measured_cost,
    measured_reward,
    over_scenarios,
    refit_interval,
)
from rl.reporting.tables.statuses import (
    CANNOT_TELL,
    KEPT,
    NOT_MET,
    STATUSES,
    WITHIN_ERROR,
    growth_to_clear,
    status_of,
)
from rl.types import Array

SIMULATION = "simulation"
ESTIMATE = "estimate"
EPISODE_STATISTICS = ("over_budget_share", "over_budget_by")
BEST_TO_WORST = {
    "status": STATUSES,
    "certified": ["exact", "approximate", "no"],
    "evidence": [SIMULATION, ESTIMATE],
}
AND = " + "  # between the names of learners that share a budget, or of costs
NAMES = (
    "winner",
    "in_the_way",
    "measure",
    "against",
)  # columns of such names, which may be empty or absent


def frontier_table(results: Results) -> pd.DataFrame:
    """A row per trial, seed and budget."""
    rows = []
    for index, episodes in results.episodes.groupby("run"):
        run = results.experiment.runs[index]
        about = run.settings | vars(run) | {"policy": f"{POLICIES}/{run.place}"}
        rows += frontier_rows(episodes, results.certificates[index], run.evaluated, about)
    return pd.DataFrame(rows)


def cost_suffixes(table: pd.DataFrame) -> list[str]:
    """Those of the costs that these rows have."""
    budgets = (name for name in table if name.partition(".")[0] == "budget")
    return [name.removeprefix("budget") for name in budgets if table[name].notna().any()]


def budget_columns(table: pd.DataFrame) -> list[str]:
    return [f"budget{suffix}" for suffix in cost_suffixes(table)]


def budgets_in(table: pd.DataFrame) -> list[Costs]:
    return list(map(as_costs, table[budget_columns(table)].drop_duplicates().to_numpy()))


def frontier_rows(
    episodes: pd.DataFrame, certificate: Certificate, evaluated: Evaluated, about: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """One run's row for each budget. `about` has its discounts, and the columns that name it."""
    rows = []
    ends = suffixes(certificate.costs)
    logged = evaluated.logged
    reference = evaluated.reference
    risk = certificate.risk
    totals = episodes[["reward", *(f"cost{end}" for end in ends)]].to_numpy()
    run = _Run(certificate, evaluated, Extremes.spanning(totals, len(totals)))
    for limits, both in episodes.groupby([f"budget{end}" for end in ends]):
        budget = as_costs(limits)
        played = both[both.dial == "calibrated"]
        raw = both[both.dial == "raw"]
        row = {key: about[key] for key in ("trial", "env", "learner", "seed")}
        row |= {f"budget{end}": float(limit) for end, limit in zip(ends, limits, strict=True)}
        row |= zip(_columns("reward", ""), run.reward(played, budget), strict=True)
        findings = [run.cost(played, budget, i) for i in range(len(ends))]
        status = max((each.status for each in findings), key=STATUSES.index)
        spread = dict[str, float]()
        for end, limit, finding in zip(ends, limits, findings, strict=True):
            row |= zip(_columns("cost", end), finding.cost, strict=True)
            allowed = limit + ROUNDING * abs(limit)
            over = (np.nan, np.nan) if logged else _over_budget(played, end, limit, allowed, risk)
            spread |= zip((name + end for name in EPISODE_STATISTICS), over, strict=True)
        row |= {
            "policy": about["policy"],
            "certified": certificate.certified(budget),
            "status": status,
            "evidence": ESTIMATE if logged else SIMULATION,
            "episodes": logged.evaluated_on if logged else len(played),
            **spread,
            "unfamiliar_share": _mean(played, "unfamiliar_steps") / _mean(played, "steps"),
            **{
                f"raw_{name}": _mean(raw, name) if len(raw) else _mean(played, f"raw_{name}")
                for name in ("reward", *(f"cost{end}" for end in ends))
            },
            "gamma": about["gamma"],
            "gamma_c": about["gamma_c"],
            **_means(played, "{}_undiscounted", ends),
            "optimum": reference.at(budget) if reference else np.nan,
            "task": about["task"],
            **_means(played, "fitted_{}", ends),
            "winner": AND.join(certificate.winners(budget)) or np.nan,
            "episodes_needed": np.nan,
        }
        if run.units:
            row["scenarios"] = run.units
        elif status == CANNOT_TELL:
            growth = max(each.growth for each in findings)
            count = logged.episodes if logged else len(played)
            row["episodes_needed"] = more_needed(count, growth) or np.nan
        if certificate.costs:
            slopes = zip(ends, certificate.shadow_prices(budget), strict=True)
            row |= {f"shadow_price{end}": slope for end, slope in slopes}
            row["in_the_way"] = AND.join(certificate.in_the_way(budget)) or np.nan
        if risk:
            row |= {"limit": risk.limit, "measure": risk.measure}
            row["total_cost"] = _mean(played, "total_cost")
        for each in evaluated.gains:
            if (each.kind, each.budget) == ("budget", budget) and not tuned_by(about["learner"]):
                row["against"] = wording_of(evaluated).name_of(each.rival)
                row |= interval_columns("gain", each.gain)
                break  # the strongest baseline comes first
        rows.append(row | parameter_columns(certificate, budget, evaluated.gains))
    return rows


class _CostFinding(NamedTuple):
    cost: Ends
    status: str
    growth: float = 1.0  # the factor by which the episodes must grow, if it cannot tell


@dataclass(frozen=True)
class _Run:
    """What one run's episodes show of each budget."""

    certificate: Certificate
    evaluated: Evaluated
    extremes: Extremes  # of the episodes of all its budgets

    @cached_property
    def is_as_published(self) -> bool:
        """Earlier releases kept no record of the extremes, so their figures stay as they were."""
        has_record = any(corner.measured.unseen for corner in self.evaluated.corners)
        return not (has_record or self.evaluated.logged)

    @property
    def units(self) -> int | None:
        """How many independent scenarios are behind its figures, where they are a sample."""
        return self.evaluated.scenarios.units if self.evaluated.scenarios else None

    @property
    def tail(self) -> float:
        """The probability that one side of an interval misses, for any one setting."""
        return TAIL / self.evaluated.chosen_among

    def reward(self, episodes: pd.DataFrame, budget: Costs) -> Ends:
        if self.evaluated.logged:
            return _estimated(episodes, "reward", "")
        rewards = episodes.reward.to_numpy()
        if self.is_as_published:
            return mean_interval(rewards, self.extremes.greatest[REWARD])
        anywhere = Extremes.joined([self.extremes, self.certificate.seen])
        found = measured_reward(rewards, self._unseen(budget), anywhere, self.tail)
        return self._over_scenarios(found, budget, REWARD) if self.units else found

    def cost(self, episodes: pd.DataFrame, budget: Costs, index: int) -> _CostFinding:
        end = suffixes(self.certificate.costs)[index]
        costs = episodes[f"cost{end}"].to_numpy()
        limit = budget[index]
        is_logged = bool(self.evaluated.logged)
        is_certified = self.certificate.certified(budget) != "no"
        if is_logged:
            found = _estimated(episodes, "cost", end)
        else:
            found = self._measured(costs, budget, index)
        if self.units:
            found = self._over_scenarios(found, budget, COST + index)
            means = means_by(episodes[UNIT].to_numpy(), costs)
            largest = self._unseen_scenario(means, budget, index)
            found = found._replace(
                high=max(found.high, cost_interval(means, largest, self.tail).high)
            )
        if not (is_logged or costs.any()) and all(
            m.sure for m, _ in self.certificate.lottery(budget)
        ):
            found = Ends(0.0, 0.0, 0.0)
        if found.low == found.high == 0 < limit and not (is_certified or self.is_as_published):
            found = Ends(0.0, np.nan, np.nan)  # nothing says how large an unseen cost may be
        tail = np.broadcast_to(self.certificate.tail, len(budget))[index]
        found = found._replace(high=found.high + tail)

        judged = found._replace(mean=found.mean + tail)
        if not is_logged and costs.min() >= 0:  # by Markov's inequality
            judged = judged._replace(low=max(found.low, TAIL * found.mean))
        allowed = limit + ROUNDING * abs(limit)
        status = status_of(judged, allowed, is_certified)
        if self.evaluated.faults and status != NOT_MET and not self.is_as_published:
            return _CostFinding(found, CANNOT_TELL, np.inf)  # later episodes may cost anything
        if status != CANNOT_TELL:
            return _CostFinding(found, status)
        if self.is_as_published:
            return _CostFinding(found, KEPT if judged.mean <= allowed else WITHIN_ERROR)
        sampling = None if is_logged else 2 * costs.std(ddof=1) / len(costs) ** 0.5
        return _CostFinding(found, status, growth_to_clear(judged, limit, sampling))

    def _measured(self, costs: Array, budget: Costs, index: int) -> Ends:
        largest = self.extremes.greatest[COST + index]
        if self.evaluated.max_cost:
            largest = float(np.fmax(largest, self.evaluated.max_cost[index]))
        if self.is_as_published:
            return cost_interval(costs, largest)
        unseen = self._unseen(budget)
        largest = max(largest, unseen.greatest[COST + index])
        return measured_cost(costs, unseen.least[COST + index], largest, self.tail)

    def _over_scenarios(self, found: Ends, budget: Costs, signal: int) -> Ends:
        """A lottery's error is at most the mean of its settings' errors."""
        assert self.units
        errors = {each.setting: each.measured.errors[signal] for each in self.evaluated.corners}
        error = sum(share * errors[m.setting] for m, share in self.certificate.lottery(budget))
        return over_scenarios(found, error, self.units, self.tail)

    def _unseen_scenario(self, means: Array, budget: Costs, index: int) -> float:
        """The most that a scenario which the sample missed is taken to cost."""
        assert self.evaluated.scenarios
        if self.evaluated.max_cost:
            return self.evaluated.max_cost[index]
        worst = (each.cost[index] for each in self.evaluated.scenarios.worst_at(budget))
        return unseen_scenario(means, max(means.max(), *worst))

    def _unseen(self, budget: Costs) -> Extremes:
        """How far out the budget's unseen episodes may lie."""
        played = {m.setting for m, _ in self.certificate.lottery(budget)}
        corners = (corner for corner in self.evaluated.corners if corner.setting in played)
        return Extremes.joined(corner.measured.unseen for corner in corners)


def _columns(name: str, end: str) -> list[str]:
    return [f"{name}{side}{end}" for side in ("", "_low", "_high")]


def _estimated(rows: pd.DataFrame, name: str, end: str) -> Ends:
    if len(rows) > 1:  # older results have a row for each refit of fitted-Q evaluation
        return refit_interval(rows[name + end].to_numpy())
    return Ends(*rows[_columns(name, end)].iloc[0])


def _mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows[column].mean()) if column in rows else np.nan


def _means(rows: pd.DataFrame, pattern: str, ends: list[str]) -> dict[str, float]:
    columns = pattern.format("reward"), *(pattern.format("cost") + end for end in ends)
    return {column: _mean(rows, column) for column in columns}


def _over_budget(
    episodes: pd.DataFrame, end: str, budget: float, allowed: float, risk: Risk | None
) -> tuple[float, float]:
    """The share of episodes that pass the budget, or else the limit, and by how much they do."""
    cost = episodes[f"cost{end}"]
    if risk:
        cost = episodes.total_cost
        budget = risk.limit or 0
        allowed = risk.threshold
    excess = cost[cost > allowed] - budget
    return len(excess) / len(episodes), excess.mean() if len(excess) else 0.0


def across_seeds(frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per trial and budget: means over seeds, and the worst seed's status and certificate.

    An interval is Student's t across seeds, and never narrower than the episodes' played error.
    """
    names = {name: frontier.get(name, "") for name in NAMES}
    frontier = frontier.assign(**names).astype(dict.fromkeys(NAMES, object))
    frontier = frontier.fillna(dict.fromkeys(NAMES, ""))
    frontier = frontier.assign(episodes_needed=frontier.get("episodes_needed", np.nan))
    groups = frontier.groupby(
        ["task", "trial", *budget_columns(frontier)], sort=False, dropna=False
    )
    table = groups.mean(numeric_only=True).drop(columns="seed").assign(seeds=groups.size())
    for name, order in BEST_TO_WORST.items():
        table[name] = groups[name].agg(lambda values, order=order: max(values, key=order.index))
    table["episodes_needed"] = groups.episodes_needed.max()
    for name in NAMES:
        table[name] = groups[name].agg(
            lambda each: AND.join(sorted(set(AND.join(each).split(AND)) - {""}))
        )
    # These belong to one run, and have no mean over seeds.
    alone = table.seeds == 1
    played = groups.parameters.first().astype(object) if "parameters" in frontier else None
    table["parameters"] = "" if played is None else played.where(alone & played.notna(), "")
    table["against"] = table.against.where(alone, "")
    samples = table.seeds.where(table.evidence == SIMULATION, 1)  # seeds share one set of logs
    if "scenarios" in table:  # and one sample of scenarios
        samples = samples.where(table.scenarios.isna(), 1)
    for name, end in ("reward", ""), *(("cost", end) for end in cost_suffixes(frontier)):
        mean = table[name + end]
        low = f"{name}_low{end}"
        spread = special.stdtrit(table.seeds - 1, 0.975) * groups[name + end].sem()
        for column, sign in (low, -1), (f"{name}_high{end}", 1):
            table[column] = mean + sign * np.fmax(
                spread, (table[column] - mean).abs() / samples**0.5
            )
        table[low] = table[low].where(groups[low].min() < 0, table[low].clip(lower=0))
    return table.reset_index()

"""From episodes to the frontier table, and from seeds to trials. Intervals are 95%.

A column about a cost ends in `.NAME` where there are several, as `cost_low.fuel` does.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rl.data.costs import Costs, as_costs, suffixes
from rl.data.risk import ROUNDING, Risk
from rl.data.summaries import Evaluated
from rl.evidence.bounds import dirichlet_bound
from rl.evidence.caveats import standard_errors
from rl.policy.dial import Certificate
from rl.reporting.results import POLICIES, Results
from rl.reporting.tables.rules import interval_columns, parameter_columns
from rl.types import Array

KEPT, WITHIN_ERROR, NOT_MET = "kept", "kept within error", "budget not met"
SIMULATION, ESTIMATE = "simulation", "estimate"
EPISODE_STATISTICS = ("over_budget_share", "over_budget_by")
BEST_TO_WORST = {
    "status": [KEPT, WITHIN_ERROR, NOT_MET],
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
FEW_EPISODES = 30  # the largest of so few totals says little about the largest possible


def mean_interval(values: Array, largest: float) -> tuple[float, float, float]:
    """The mean, and its interval. `largest` is the most that a total is known to reach.

    Totals that are either 0 or `largest` get the binomial interval, which stays honest for rare
    events. Others get Student's t.
    """
    n, mean = len(values), float(values.mean())
    if largest > 0 and np.isin(values, (0, largest)).all():
        hits = np.count_nonzero(values)
        low = special.betaincinv(hits, n - hits + 1, 0.025) if hits else 0.0
        return mean, min(mean, largest * low), max(mean, dirichlet_bound(values, largest, 0.025))
    half = special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / n**0.5
    return mean, max(mean - half, 0.0 if values.min() >= 0 else -np.inf), mean + half


def cost_interval(values: Array, largest: float) -> tuple[float, float, float]:
    """The same, with an upper end that always allows for an unseen episode at `largest`."""
    mean, low, high = mean_interval(values, largest)
    if values.min() < 0 or largest <= 0:
        return mean, low, high
    least = high if len(values) < FEW_EPISODES else mean
    return mean, low, max(least, dirichlet_bound(values, largest, 0.025))


def refit_interval(estimates: Array) -> tuple[float, float, float]:
    """The same for bootstrap refits, whose own spread is the error of their mean."""
    mean = float(estimates.mean())
    half = special.stdtrit(len(estimates) - 1, 0.975) * standard_errors(estimates)
    return mean, max(mean - half, 0.0 if estimates.min() >= 0 else -np.inf), mean + half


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
    rows, ends = [], suffixes(certificate.costs)
    logged, reference, risk = evaluated.logged, evaluated.reference, certificate.risk
    seen = episodes[[f"cost{end}" for end in ends]].max().to_numpy()
    largest = np.fmax(seen, evaluated.max_cost or np.nan)
    tails, best_reward = np.broadcast_to(certificate.tail, len(ends)), episodes.reward.max()
    for limits, both in episodes.groupby([f"budget{end}" for end in ends]):
        budget, own = as_costs(limits), both[both.dial == "calibrated"]
        raw = both[both.dial == "raw"]
        row = {key: about[key] for key in ("trial", "env", "learner", "seed")}
        row |= {f"budget{end}": float(limit) for end, limit in zip(ends, limits, strict=True)}
        row |= _interval(own, "reward", "", best_reward, bool(logged))
        statuses, spread = [], dict[str, float]()
        for end, limit, most, tail in zip(ends, limits, largest, tails, strict=True):
            row |= _interval(own, "cost", end, most, bool(logged))
            row[f"cost_high{end}"] += tail
            allowed = limit + ROUNDING * abs(limit)
            low = row[f"cost_low{end}"]
            if not logged and own[f"cost{end}"].min() >= 0:  # by Markov's inequality
                low = max(low, 0.025 * row[f"cost{end}"])
            statuses.append(_status(row[f"cost{end}"] + tail, low, allowed))
            over = (np.nan, np.nan) if logged else _over_budget(own, end, limit, allowed, risk)
            spread |= zip((name + end for name in EPISODE_STATISTICS), over, strict=True)
        row |= {
            "policy": about["policy"],
            "certified": certificate.certified(budget),
            "status": max(statuses, key=BEST_TO_WORST["status"].index),
            "evidence": ESTIMATE if logged else SIMULATION,
            "episodes": logged.evaluated_on if logged else len(own),
            **spread,
            "unfamiliar_share": _mean(own, "unfamiliar_steps") / _mean(own, "steps"),
            **{
                f"raw_{name}": _mean(raw, name) if len(raw) else _mean(own, f"raw_{name}")
                for name in ("reward", *(f"cost{end}" for end in ends))
            },
            "gamma": about["gamma"],
            "gamma_c": about["gamma_c"],
            **_means(own, "{}_undiscounted", ends),
            "optimum": reference.at(budget) if reference else np.nan,
            "task": about["task"],
            **_means(own, "fitted_{}", ends),
            "winner": AND.join(certificate.winners(budget)) or np.nan,
        }
        if certificate.costs:
            slopes = zip(ends, certificate.shadow_prices(budget), strict=True)
            row |= {f"shadow_price{end}": slope for end, slope in slopes}
            row["in_the_way"] = AND.join(certificate.in_the_way(budget)) or np.nan
        if risk:
            row |= {"limit": risk.limit, "measure": risk.measure}
            row["total_cost"] = _mean(own, "total_cost")
        for each in evaluated.gains:
            if (each.kind, each.budget) == ("budget", budget) and about["learner"] != "rule":
                row |= {"against": each.baseline} | interval_columns("gain", each.gain)
        rows.append(row | parameter_columns(certificate, budget, evaluated.gains))
    return rows


def _interval(
    rows: pd.DataFrame, name: str, end: str, largest: float, logged: bool
) -> dict[str, float]:
    columns = [f"{name}{side}{end}" for side in ("", "_low", "_high")]
    values = rows[columns[0]].to_numpy()
    if not logged:
        interval = (cost_interval if name == "cost" else mean_interval)(values, largest)
    elif len(rows) == 1:
        interval = rows[columns].iloc[0]
    else:  # older results have a row for each refit of fitted-Q evaluation
        interval = refit_interval(values)
    return dict(zip(columns, interval, strict=True))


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
        cost, budget, allowed = episodes.total_cost, risk.limit or 0, risk.threshold
    excess = cost[cost > allowed] - budget
    return len(excess) / len(episodes), excess.mean() if len(excess) else 0.0


def _status(cost: float, cost_low: float, budget: float) -> str:
    return KEPT if cost <= budget else WITHIN_ERROR if cost_low <= budget else NOT_MET


def across_seeds(frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per trial and budget: means over seeds, and the worst seed's status and certificate.

    An interval is Student's t across seeds, and never narrower than the episodes' own error.
    """
    names = {name: frontier.get(name, "") for name in NAMES}
    frontier = frontier.assign(**names).astype(dict.fromkeys(NAMES, object))
    frontier = frontier.fillna(dict.fromkeys(NAMES, ""))
    groups = frontier.groupby(
        ["task", "trial", *budget_columns(frontier)], sort=False, dropna=False
    )
    table = groups.mean(numeric_only=True).drop(columns="seed").assign(seeds=groups.size())
    for name, order in BEST_TO_WORST.items():
        table[name] = groups[name].agg(lambda values, order=order: max(values, key=order.index))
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
    for name, end in ("reward", ""), *(("cost", end) for end in cost_suffixes(frontier)):
        mean, low = table[name + end], f"{name}_low{end}"
        spread = special.stdtrit(table.seeds - 1, 0.975) * groups[name + end].sem()
        for column, sign in (low, -1), (f"{name}_high{end}", 1):
            table[column] = mean + sign * np.fmax(
                spread, (table[column] - mean).abs() / samples**0.5
            )
        table[low] = table[low].where(groups[low].min() < 0, table[low].clip(lower=0))
    return table.reset_index()

"""From episodes to the frontier table, and from seeds to trials. Intervals are 95%."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rl.data.summaries import Evaluated
from rl.evaluation.certificate.bounds import dirichlet_bound
from rl.evaluation.off_policy.caveats import standard_errors
from rl.policy.dial import Certificate
from rl.reporting.results import POLICIES, Results
from rl.types import Array

KEPT, WITHIN_ERROR, NOT_MET = "kept", "kept within error", "budget not met"
SIMULATION, ESTIMATE = "simulation", "estimate"
EPISODE_STATISTICS = ("over_budget_share", "over_budget_by", "unfamiliar_share")
BEST_TO_WORST = {
    "status": [KEPT, WITHIN_ERROR, NOT_MET],
    "certified": ["exact", "approximate", "no"],
    "evidence": [SIMULATION, ESTIMATE],
}
AND = " + "  # between the names of learners that share a budget
FEW_EPISODES = 30  # the largest of so few totals says little about the largest possible
ROUNDING = 1e-9  # a sum of costs that equals the budget may pass it by this share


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


def frontier_rows(
    episodes: pd.DataFrame, certificate: Certificate, evaluated: Evaluated, about: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """One run's row for each budget. `about` has its discounts, and the columns that name it."""
    rows = []
    largest, reference = episodes[["reward", "cost"]].max(), evaluated.reference
    largest["cost"] = max(largest["cost"], evaluated.max_cost or -np.inf)
    logged = evaluated.logged
    for budget, both in episodes.groupby("budget"):
        limit = float(budget)
        own, raw = both[both.dial == "calibrated"], both[both.dial == "raw"]
        row = {key: about[key] for key in ("trial", "env", "learner", "seed")} | {"budget": limit}
        for name in "reward", "cost":
            columns = [name, f"{name}_low", f"{name}_high"]
            if not logged:
                of = cost_interval if name == "cost" else mean_interval
                interval = of(own[name].to_numpy(), largest[name])
            elif len(own) == 1:
                interval = own[columns].iloc[0]
            else:  # older results have a row for each refit of fitted-Q evaluation
                interval = refit_interval(own[name].to_numpy())
            row |= dict(zip(columns, interval, strict=True))
        row["cost_high"] += certificate.tail
        allowed = limit + ROUNDING * abs(limit)
        row |= {
            "policy": about["policy"],
            "certified": certificate.certified(limit),
            "status": _status(row["cost"] + certificate.tail, row["cost_low"], allowed),
            "evidence": ESTIMATE if logged else SIMULATION,
            "episodes": logged.evaluated_on if logged else len(own),
            **(
                dict.fromkeys(EPISODE_STATISTICS, np.nan)
                if logged
                else _episode_statistics(own, limit, allowed)
            ),
            "raw_reward": raw.reward.mean() if len(raw) else _mean(own, "raw_reward"),
            "raw_cost": raw.cost.mean() if len(raw) else _mean(own, "raw_cost"),
            "gamma": about["gamma"],
            "gamma_c": about["gamma_c"],
            "reward_undiscounted": own.reward_undiscounted.mean(),
            "cost_undiscounted": own.cost_undiscounted.mean(),
            "optimum": np.interp(limit, reference.cost, reference.reward, left=np.nan)
            if reference
            else np.nan,
            "task": about["task"],
            "fitted_reward": _mean(own, "fitted_reward"),
            "fitted_cost": _mean(own, "fitted_cost"),
            "winner": AND.join(certificate.winners(limit)) or np.nan,
        }
        rows.append(row)
    return rows


def _mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows[column].mean()) if column in rows else np.nan


def _episode_statistics(episodes: pd.DataFrame, budget: float, allowed: float) -> dict[str, float]:
    """The columns that need single episodes, which estimates from logs do not have."""
    excess = episodes.cost[episodes.cost > allowed] - budget
    values = (
        len(excess) / len(episodes),
        excess.mean() if len(excess) else 0.0,
        episodes.get("unfamiliar_steps", np.nan * episodes.steps).sum(min_count=1)
        / episodes.steps.sum(),
    )
    return dict(zip(EPISODE_STATISTICS, values, strict=True))


def _status(cost: float, cost_low: float, budget: float) -> str:
    return KEPT if cost <= budget else WITHIN_ERROR if cost_low <= budget else NOT_MET


def across_seeds(frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per trial and budget: means over seeds, and the worst seed's status and certificate.

    An interval is Student's t across seeds, and never narrower than the episodes' own error.
    """
    frontier = frontier.assign(winner=frontier.get("winner", "")).astype({"winner": object})
    frontier = frontier.fillna({"winner": ""})
    groups = frontier.groupby(["task", "trial", "budget"], sort=False)
    table = groups.mean(numeric_only=True).drop(columns="seed").assign(seeds=groups.size())
    for name, order in BEST_TO_WORST.items():
        table[name] = groups[name].agg(lambda values, order=order: max(values, key=order.index))
    table["winner"] = groups.winner.agg(
        lambda each: AND.join(sorted(set(AND.join(each).split(AND)) - {""}))
    )
    samples = table.seeds.where(table.evidence == SIMULATION, 1)  # seeds share one set of logs
    for name in "reward", "cost":
        spread = special.stdtrit(table.seeds - 1, 0.975) * groups[name].sem()
        for side, sign in ("low", -1), ("high", 1):
            sampling = (table[f"{name}_{side}"] - table[name]).abs() / samples**0.5
            table[f"{name}_{side}"] = table[name] + sign * np.fmax(spread, sampling)
        never_negative = groups[f"{name}_low"].min() >= 0
        table.loc[never_negative, f"{name}_low"] = table[f"{name}_low"].clip(lower=0)
    return table.reset_index()

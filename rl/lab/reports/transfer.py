"""transfer.csv: how well each way of choosing a source did on each target."""

import numpy as np
import pandas as pd

from rl.data.risk import ROUNDING
from rl.lab.reports.ranking import least_kept_reward, missed_budgets, reward_of_a_miss
from rl.ops.bellman import REWARD
from rl.ops.linear_program import ParametricProgram
from rl.ops.metrics import kept_reward
from rl.reporting.results import Results
from rl.reporting.tables.frontier import budgets_in
from rl.reporting.tables.learning import about_runs, half_width
from rl.reporting.tables.wording import figure, plus_or_minus
from rl.types import Array


def transfer_table(results: Results, frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per run on a target, with its rewards within the budgets."""
    rows = about_runs(results)
    rows = rows[rows.target.notna()]
    chosen = results.selection[results.selection.chosen]
    scores = pd.DataFrame(
        [_transfer_scores(results, index, frontier) for index in rows.index],
        index=rows.index,
        columns=["mean_reward", "final_reward", "kept_share"],
    )
    rows = rows.join(scores).assign(source=chosen.groupby("run").source.last().reindex(rows.index))
    first = ["method", "target", "seed", "source", "mean_reward", "final_reward"]
    return rows[[*first, "trial", "env", "learner", "task", "kept_share"]]


def _transfer_scores(
    results: Results, index: int, frontier: pd.DataFrame
) -> tuple[float, float, float]:
    """A run's reward while it learned and at the end, and the share of the budgets that it met."""
    run = results.experiment.runs[index]
    rows = frontier[(frontier.trial == run.trial) & (frontier.seed == run.seed)]
    miss = reward_of_a_miss(run, least_kept_reward(frontier, run.task))
    missed = missed_budgets(rows)
    final = kept_reward(rows.reward.to_numpy(), missed, miss)
    budgets = np.array(budgets_in(rows))
    curve = results.progress[results.progress.run == index]
    # A fitted learner has no curve, and a curve records only one cost.
    has_curve = len(curve) > 0 and budgets.shape[1] == 1
    mean = curve_within_budgets(curve, budgets, miss) if has_curve else final
    return mean, final, 1 - missed.mean()


def curve_within_budgets(curve: pd.DataFrame, budgets: Array, miss: float) -> float:
    """The mean, over checkpoints and budgets, of the best mixture of the multipliers' policies.

    `budgets` is [budgets, 1], and one that no mixture meets scores no more than `miss`.
    """
    allowed = budgets + ROUNDING * np.abs(budgets)
    scores = []
    for _, rows in curve.groupby("steps"):
        points = rows[["reward", "cost"]].to_numpy(float)
        weights, _, excess = ParametricProgram.of(points).solve(allowed)
        missed = np.asarray(excess.any(axis=1))
        scores.append(kept_reward(weights @ points[:, REWARD], missed, miss))
    return float(np.mean(scores))


def transfer_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """One target's rows of `transfer_table`, as text."""
    groups = rows.groupby("trial", sort=False)
    table = pd.DataFrame({"method": groups.method.first()})
    for name, title in (
        ("mean_reward", "mean reward while learning"),
        ("final_reward", "at the end"),
    ):
        margin = half_width(groups[name]).map(plus_or_minus)
        table[title] = groups[name].mean().map(figure) + margin
    if "kept_share" in rows and (rows.kept_share < 1).any():  # earlier releases wrote none
        table["budgets met"] = groups.kept_share.mean().map("{:.0%}".format)
    table["source chosen"] = groups.source.agg(
        lambda names: ", ".join(f"{name} (×{n})" for name, n in names.value_counts().items())
    )
    return table.reset_index(drop=table.method.is_unique)

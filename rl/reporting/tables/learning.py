"""Learning curves and transfer, as tables."""

import pandas as pd
from scipy import special

from rl.reporting.results import Results
from rl.reporting.tables.wording import figure, plus_or_minus

MAX_CURVES = 12


def about_runs(results: Results) -> pd.DataFrame:
    """A row per run, indexed as the stored tables' `run` column is."""
    keys = "trial", "env", "learner", "seed", "task", "target"
    return pd.DataFrame(
        {key: getattr(run, key) for key in keys} | {"method": run.method}
        for run in results.experiment.runs
    )


def curves_table(results: Results) -> pd.DataFrame:
    """A row per online run and point of its learning curve."""
    rows = results.progress.join(about_runs(results), on="run").astype({"steps": int})
    first = ["trial", "env", "learner", "seed", "steps", "reward", "cost"]
    return rows[[*first, "multiplier", "updates", "gate", "task"]]


def transfer_table(results: Results, frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per run on a target. A fitted learner's curve is one point: its mean over budgets."""
    rows, chosen = about_runs(results), results.selection[results.selection.chosen]
    rows["source"] = chosen.groupby("run").source.last()
    over_budgets = frontier.groupby(["trial", "seed"]).reward.mean()
    rows["final_reward"] = over_budgets[list(zip(rows.trial, rows.seed, strict=True))].to_numpy()
    rows["mean_reward"] = results.progress.groupby("run").reward.mean()
    rows["mean_reward"] = rows.mean_reward.astype(float).fillna(rows.final_reward)
    first = ["method", "target", "seed", "source", "mean_reward", "final_reward"]
    return rows[rows.target.notna()][[*first, "trial", "env", "learner", "task"]]


def half_width(groups: "pd.api.typing.SeriesGroupBy") -> pd.Series:
    """Of a 95% interval across seeds, and empty for one seed."""
    return special.stdtrit(groups.count() - 1, 0.975) * groups.sem()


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
    table["source chosen"] = groups.source.agg(
        lambda names: ", ".join(f"{name} (×{n})" for name, n in names.value_counts().items())
    )
    return table.reset_index(drop=table.method.is_unique)


def choices(results: Results) -> pd.DataFrame:
    """The stored selections, with each way of choosing named."""
    rows = results.selection.join(about_runs(results), on="run")
    forms = [run.settings["autoencoder"]["form"] for run in results.experiment.runs]
    form = " (" + rows.run.map(forms.__getitem__).astype(str) + ")"
    return rows.assign(way=rows.method + form.where(rows.method == "autoencoder", ""))

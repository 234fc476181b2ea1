"""curves.csv and transfer.csv, and the figures that go with them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from rl.reporting.figures.canvas import FAINT, colour, log_scale, shortened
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


def curves(axes: Axes, rows: pd.DataFrame, column: str, title: str) -> None:
    """One task's rows of `curves_table`: each seed faintly, under their smoothed mean."""
    dials = rows.groupby("trial").multiplier.transform("nunique") > 1
    names = rows.trial + (", λ = " + rows.multiplier.map("{:g}".format)).where(dials, "")
    for i, (name, own) in enumerate(list(rows.groupby(names, sort=False))[:MAX_CURVES]):
        raw = own.pivot_table(column, "steps", "seed")
        if raw.empty:
            continue
        groups = smoothed(raw).stack().groupby("steps")
        mean, half = groups.mean(), half_width(groups)
        low, high = ((mean + s * half).clip(own[column].min(), own[column].max()) for s in (-1, 1))
        axes.plot(raw.index, raw, color=colour(i), alpha=0.3, lw=0.6)
        axes.plot(mean.index, mean, color=colour(i), lw=2, label=shortened(str(name)), zorder=3)
        axes.fill_between(mean.index, low, high, color=colour(i), alpha=0.1, lw=0)
    axes.set(xlabel="environment steps", ylabel=column, title=title)
    axes.locator_params(axis="x", nbins=6)


def smoothed(raw: pd.DataFrame) -> pd.DataFrame:
    """A centred mean over a seventh of the points. It narrows at the ends, so they stay put."""
    last, reach = len(raw) - 1, max(1, len(raw) // 14)
    spans = ((i, min(reach, i, last - i)) for i in range(len(raw)))
    return pd.DataFrame([raw.iloc[i - r : i + r + 1].mean() for i, r in spans], raw.index)


def choices(results: Results) -> pd.DataFrame:
    """The stored selections, with each way of choosing named."""
    rows = results.selection.join(about_runs(results), on="run")
    forms = [run.settings["autoencoder"]["form"] for run in results.experiment.runs]
    form = " (" + rows.run.map(forms.__getitem__).astype(str) + ")"
    return rows.assign(way=rows.method + form.where(rows.method == "autoencoder", ""))


def error_matrix(axes: Axes, rows: pd.DataFrame) -> None:
    """One way's last errors, by source and target. Shades compare sources within a target."""
    last = rows[rows.steps == rows.groupby("run").steps.transform("max")]
    errors = last.pivot_table("error", "source", "target", sort=False)
    logs = np.log(errors.clip(lower=1e-12))
    shades = (logs - logs.min()) / (logs.max() - logs.min()).replace(0, 1)
    axes.imshow(shades, cmap="Blues_r", vmin=-0.6, vmax=1, aspect="auto")
    for (row, column), error in np.ndenumerate(errors.to_numpy()):
        weight = "bold" if shades.iloc[row, column] == 0 else "normal"
        axes.text(column, row, f"{error:.3g}", ha="center", va="center", weight=weight)
    axes.set_xticks(range(errors.shape[1]), errors.columns, size=8)
    axes.set_yticks(range(len(errors)), errors.index, size=8)
    axes.set(xlabel="target", ylabel="source", title=f"Error: {rows.way.iloc[0]}")
    axes.grid(False)


def choice_over_time(axes: Axes, rows: pd.DataFrame) -> None:
    """One target's choices. A dot's area is the share of seeds that chose that source."""
    sources, ways = list(rows.source.unique()), rows.groupby("way", sort=False)
    for i, (way, own) in enumerate(ways):
        share = own.groupby(["steps", "source"]).chosen.mean().reset_index()
        height = share.source.map(sources.index) + 0.6 * ((i + 0.5) / len(ways) - 0.5)
        axes.scatter(share.steps, height, 70 * share.chosen, colour(i), lw=0)
        axes.plot([], [], "o", color=colour(i), label=way)
    axes.set_yticks(range(len(sources)), sources, size=8)
    log_scale(axes, "x")
    axes.set(xlabel="transitions seen", ylim=(len(sources) - 0.5, -0.5))
    axes.set_title(f"The choice for {rows.target.iloc[0]}")
    axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=3, edgecolor=FAINT)

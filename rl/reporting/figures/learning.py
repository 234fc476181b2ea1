"""Learning curves and the choice of a source, as figures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rl.reporting.figures.canvas import FAINT, colour, log_scale, shortened
from rl.reporting.tables.learning import half_width

MAX_CURVES = 12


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

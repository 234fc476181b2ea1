"""How a target's source was chosen, as figures."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rl.reporting.figures.canvas import FAINT, colour, data_url, log_scale, panels
from rl.reporting.results import Results
from rl.reporting.tables.learning import about_runs

MAX_PANELS = 12


def selection_pictures(results: Results) -> Iterator[str]:
    """As data URLs: each source's error on each target, and the choices over time."""
    chosen = _choices(results)
    by_way = chosen.dropna(subset="error").groupby("way", sort=False)
    by_task = chosen.groupby("task", sort=False)
    size = 5.4, min(12, 2.4 + 0.3 * chosen.source.nunique())
    for draw, groups in (_error_matrix, by_way), (_choice_over_time, by_task):
        if len(groups):
            with panels(picture := BytesIO(), min(len(groups), MAX_PANELS), size, 2) as axes:
                for panel, (_, rows) in zip(axes, groups, strict=False):
                    draw(panel, rows)
            yield data_url(picture.getvalue())


def _choices(results: Results) -> pd.DataFrame:
    """The stored selections, with each way of choosing named."""
    rows = results.selection.join(about_runs(results), on="run")
    forms = [run.settings["autoencoder"]["form"] for run in results.experiment.runs]
    form = " (" + rows.run.map(forms.__getitem__).astype(str) + ")"
    return rows.assign(way=rows.method + form.where(rows.method == "autoencoder", ""))


def _error_matrix(axes: Axes, rows: pd.DataFrame) -> None:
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


def _choice_over_time(axes: Axes, rows: pd.DataFrame) -> None:
    """One target's choices. A dot's area is the share of seeds that chose that source."""
    sources = list(rows.source.unique())
    ways = rows.groupby("way", sort=False)
    for i, (way, choices) in enumerate(ways):
        share = choices.groupby(["steps", "source"]).chosen.mean().reset_index()
        height = share.source.map(sources.index) + 0.6 * ((i + 0.5) / len(ways) - 0.5)
        axes.scatter(share.steps, height, 70 * share.chosen, colour(i), lw=0)
        axes.plot([], [], "o", color=colour(i), label=way)
    axes.set_yticks(range(len(sources)), sources, size=8)
    log_scale(axes, "x")
    axes.set(xlabel="transitions seen", ylim=(len(sources) - 0.5, -0.5))
    axes.set_title(f"The choice for {rows.target.iloc[0]}")
    axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=3, edgecolor=FAINT)

"""Learning curves, as figures."""

import pandas as pd
from matplotlib.axes import Axes

from rl.reporting.figures.canvas import colour, shortened
from rl.reporting.tables.learning import half_width

MAX_CURVES = 12


def curves(axes: Axes, rows: pd.DataFrame, column: str, title: str) -> None:
    """One task's rows of `curves_table`: each seed faintly, under their smoothed mean."""
    dials = rows.groupby("trial").multiplier.transform("nunique") > 1
    names = rows.trial + (", λ = " + rows.multiplier.map("{:g}".format)).where(dials, "")
    for i, (name, points) in enumerate(list(rows.groupby(names, sort=False))[:MAX_CURVES]):
        raw = points.pivot_table(column, "steps", "seed")
        if raw.empty:
            continue
        groups = smoothed(raw).stack().groupby("steps")
        mean = groups.mean()
        half = half_width(groups)
        low, high = (
            (mean + s * half).clip(points[column].min(), points[column].max()) for s in (-1, 1)
        )
        axes.plot(raw.index, raw, color=colour(i), alpha=0.3, lw=0.6)
        axes.plot(mean.index, mean, color=colour(i), lw=2, label=shortened(str(name)), zorder=3)
        axes.fill_between(mean.index, low, high, color=colour(i), alpha=0.1, lw=0)
    axes.set(xlabel="environment steps", ylabel=column, title=title)
    axes.locator_params(axis="x", nbins=6)


def smoothed(raw: pd.DataFrame) -> pd.DataFrame:
    """A centred mean over a seventh of the points. It narrows at the ends, so they stay put."""
    last = len(raw) - 1
    reach = max(1, len(raw) // 14)
    spans = ((i, min(reach, i, last - i)) for i in range(len(raw)))
    return pd.DataFrame([raw.iloc[i - r : i + r + 1].mean() for i, r in spans], raw.index)

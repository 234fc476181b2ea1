"""probe.csv, and the pictures of what the networks hold."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes

from rl.data.words import natural
from rl.reporting.figures.canvas import COLOURS, FAINT, colour, data_url, panels, shortened
from rl.reporting.results import Results
from rl.reporting.tables.learning import about_runs, half_width

NETWORKS = {"policy": "-", "untrained": ":", "autoencoder": "--"}  # and their lines
MAX_TRIALS = 6


@dataclass(frozen=True)
class Inside:
    """What one trial's networks hold about its label."""

    trial: str
    label: str
    accuracy: str | None  # pictures, as data URLs
    projections: str | None


def probe_table(results: Results) -> pd.DataFrame:
    """A row per run, network and step."""
    rows = results.probe.join(about_runs(results), on="run")
    first = ["trial", "env", "learner", "seed", "task"]
    return rows[[*first, "network", "step", "accuracy", "chance", "episodes"]]


def inside(results: Results, trials: list[str]) -> list[Inside]:
    """The pictures of the first few of these trials that were probed."""
    views: list[Inside] = []
    for trial in trials:
        runs = [i for i, run in enumerate(results.experiment.runs) if run.trial == trial]
        scores, points = (t[t.run.isin(runs)] for t in (results.probe, results.projections))
        if len(views) < MAX_TRIALS and (len(scores) or len(points)):
            label = results.experiment.runs[runs[0]].settings["evaluate"]["label"]
            views.append(Inside(trial, label, _accuracy(scores), _projections(points)))
    return views


def _accuracy(scores: pd.DataFrame) -> str | None:
    if scores.empty:
        return None
    with panels(picture := BytesIO(), size=(6.4, 3.4)) as (axes,):
        for i, (network, line) in enumerate(NETWORKS.items()):
            if len(steps := scores[scores.network == network].groupby("step").accuracy):
                mean = steps.mean()
                half = half_width(steps)
                axes.plot(mean, line, marker="o", ms=3, color=colour(i), label=network)
                axes.fill_between(
                    mean.index, mean - half, mean + half, color=colour(i), alpha=0.12, lw=0
                )
        axes.plot(scores.groupby("step").chance.mean(), color=FAINT, lw=1, label="chance")
        axes.set(xlabel="step", ylabel="balanced accuracy", title="Can the label be read?")
        axes.set_ylim(max(0, min(scores.chance.min(), scores.accuracy.min()) - 0.05), 1.02)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.legend()
    return data_url(picture.getvalue())


def _projections(points: pd.DataFrame) -> str | None:
    if points.empty:
        return None
    points = points[points.run == points.run.iloc[0]]
    points = points.sort_values("network", key=lambda n: n.map([*NETWORKS].index), kind="stable")
    labels = sorted(points.label.unique(), key=natural)
    palette = COLOURS if len(labels) <= len(COLOURS) else mpl.color_sequences["tab10"]
    shades = dict(zip(labels, palette, strict=False))
    planes = points.groupby(["network", "method"], sort=False)
    with panels(picture := BytesIO(), len(planes), (3.5, 2.9)) as axes:
        for panel, ((network, method), rows) in zip(axes, planes, strict=True):
            _scatter(panel, rows, shades, f"{network}: {method}")
        marks = [axes[0].plot([], [], "o", color=shade)[0] for shade in shades.values()]
        names = map(shortened, labels)
        axes[0].figure.legend(marks, names, loc="outside upper center", ncols=5)
    return data_url(picture.getvalue())


def _scatter(axes: Axes, rows: pd.DataFrame, shades: dict[str, Any], title: str) -> None:
    size = 4 + 22 * rows.step / max(1, rows.step.max())
    axes.scatter(rows.x, rows.y, size, rows.label.map(shades).tolist(), alpha=0.6, lw=0)
    axes.set(title=title, xticks=[], yticks=[])

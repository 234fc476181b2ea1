"""The report's parts for baselines and for learning curves."""

from dataclasses import dataclass
from io import BytesIO

import pandas as pd

from rl.data.summaries import ActionGroup
from rl.reporting.figures import learning, plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.results import RunRecord
from rl.reporting.tables.baselines import readable_baselines, readable_gains
from rl.reporting.tables.campaigns import readable_effects, readable_segments
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.scenarios import readable_scenarios

MAX_PICTURES = 12


@dataclass(frozen=True)
class WorthSection:
    """The baselines, and for one decision per row the Qini curve and who gets what."""

    table: pd.DataFrame
    qini: str | None  # a picture
    groups: list[tuple[str, str, pd.DataFrame]]  # each budget, their agreement there, and a table
    gains: pd.DataFrame  # over an incumbent or the logging policy
    effects: pd.DataFrame
    segments: pd.DataFrame
    scenarios: pd.DataFrame  # the worst


def worth_section(phrases: Phrases[RunRecord]) -> WorthSection:
    """What the page shows of one run's baselines."""
    run = phrases.run
    by_budget: dict[str, list[ActionGroup]] = {}
    for group in run.rendered.groups if run.rendered else ():
        by_budget.setdefault(phrases.budget(group.budget), []).append(group)
    tables = []
    for budget, groups in by_budget.items():
        agreement = sum(group.share * group.agreement for group in groups)
        tables.append((budget, f"{agreement:.0%}", pd.DataFrame(map(_cells, groups))))
    qini = None
    if run.evaluated.comparisons and phrases.has_cost and not run.evaluated.costs:
        with panels(picture := BytesIO(), size=(6.4, 4)) as (axes,):
            plots.qini(axes, run.evaluated)
        qini = data_url(picture.getvalue())
    return WorthSection(
        readable_baselines(phrases),
        qini,
        tables,
        readable_gains(phrases),
        readable_effects(phrases),
        readable_segments(phrases),
        readable_scenarios(phrases),
    )


def _cells(group: ActionGroup) -> dict[str, str]:
    return {
        "rows with": group.condition,
        "share of rows": f"{group.share:.0%}",
        "mostly get": group.action,
        "share that gets it": f"{group.agreement:.0%}",
    }


def curve_pictures(curves: pd.DataFrame) -> dict[str, str]:
    """By task, these rows of `curves_table` as a data URL."""
    pictures = {}
    for task, rows in list(curves.groupby("task", sort=False))[:MAX_PICTURES]:
        titles = {"reward": "Learning curves"}
        if rows.cost.any():
            titles["cost"] = "Cost while learning"
        if rows.gate.notna().any():
            titles["gate"] = "The source's weight in Q"
        with panels(picture := BytesIO(), len(titles), (5.4, 3.8)) as axes:
            for panel, (column, title) in zip(axes, titles.items(), strict=True):
                learning.curves(panel, rows, column, title)
            plots.legend(axes[0])
        pictures[str(task)] = data_url(picture.getvalue())
    return pictures

"""The report's parts for baselines, online learners, transfer and the ranking."""

from dataclasses import dataclass, field
from io import BytesIO

import pandas as pd

from rl.data.summaries import ActionGroup
from rl.reporting.figures import importances, learning, plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.results import Experiment, Results, RunRecord
from rl.reporting.tables.baselines import (
    readable_baselines,
    readable_gains,
)
from rl.reporting.tables.campaigns import readable_segments
from rl.reporting.tables.leaderboard import (
    across_tasks,
    competing_trials,
    confirmation,
    leaderboard,
    verdict,
)
from rl.reporting.tables.learning import choices, transfer_summary
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.ranking import COMPLETE, Ranking

MAX_PANELS = 12
MAX_ROWS = 50


@dataclass(frozen=True)
class WorthSection:
    """The baselines, and for one decision per row the Qini curve and who gets what."""

    table: pd.DataFrame
    qini: str | None  # a picture
    groups: list[tuple[str, str, pd.DataFrame]]  # each budget, their agreement there, and a table
    gains: pd.DataFrame  # over an incumbent or the logging policy
    segments: pd.DataFrame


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
        readable_segments(phrases),
    )


def _cells(group: ActionGroup) -> dict[str, str]:
    return {
        "rows with": group.condition,
        "share of rows": f"{group.share:.0%}",
        "mostly get": group.action,
        "share that gets it": f"{group.agreement:.0%}",
    }


@dataclass(frozen=True)
class LearningSections:
    curves: dict[str, str] = field(default_factory=dict)  # by task, a picture
    transfer: dict[str, pd.DataFrame] = field(default_factory=dict)  # by task, a table
    selection: list[str] = field(default_factory=list)  # pictures


def learning_sections(
    results: Results, curves: pd.DataFrame, transfer: pd.DataFrame
) -> LearningSections:
    found = LearningSections()
    for task, rows in list(curves.groupby("task", sort=False))[:MAX_PANELS]:
        shown = {"reward": "Learning curves"}
        shown |= {"cost": "Cost while learning"} if rows.cost.any() else {}
        shown |= {"gate": "The source's weight in Q"} if rows.gate.notna().any() else {}
        with panels(picture := BytesIO(), len(shown), (5.4, 3.8)) as axes:
            for panel, (column, title) in zip(axes, shown.items(), strict=True):
                learning.curves(panel, rows, column, title)
            plots.legend(axes[0])
        found.curves[str(task)] = data_url(picture.getvalue())
    for task, rows in transfer.groupby("task", sort=False):
        found.transfer[str(task)] = transfer_summary(rows)
    chosen = choices(results)
    for draw, groups in (
        (learning.error_matrix, chosen.dropna(subset="error").groupby("way", sort=False)),
        (learning.choice_over_time, chosen.groupby("task", sort=False)),
    ):
        if len(groups):
            size = 5.4, min(12, 2.4 + 0.3 * chosen.source.nunique())
            with panels(picture := BytesIO(), min(len(groups), MAX_PANELS), size, 2) as axes:
                for panel, (_, rows) in zip(axes, groups, strict=False):
                    draw(panel, rows)
            found.selection.append(data_url(picture.getvalue()))
    return found


@dataclass(frozen=True)
class TaskRanking:
    task: str
    verdict: str
    table: pd.DataFrame
    picture: str | None


@dataclass(frozen=True)
class RankingSection:
    competing_trials: list[TaskRanking]
    across_tasks: pd.DataFrame
    unfinished: pd.DataFrame
    confirmation: list[str]


def ranking_section(experiment: Experiment, ranking: Ranking) -> RankingSection:
    objective, search, found = experiment.objective, experiment.search, []
    # Elsewhere a trial's name gives its settings.
    settings = ranking.varying if search else []
    for i, (task, rows) in enumerate(competing_trials(ranking.trials, experiment).items()):
        runs = ranking.runs[ranking.runs.trial.isin(rows.trial)]
        drawn = importances.picture(runs, ranking.varying, objective) if i < MAX_PANELS else None
        table = leaderboard(rows.head(MAX_ROWS), objective, settings)
        found.append(
            TaskRanking(task, verdict(rows, objective), table, data_url(drawn) if drawn else None)
        )
    stopped = ranking.trials[ranking.trials.status != COMPLETE]
    return RankingSection(
        found,
        pd.DataFrame() if search else across_tasks(ranking, objective),
        stopped[["trial", "status", "reason", *settings]].head(MAX_ROWS).fillna(""),
        list(confirmation(search, objective)) if search else [],
    )

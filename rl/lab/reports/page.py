"""The lab's tables in a results folder, and its sections of the page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from rl.lab.reports import importances
from rl.lab.reports.leaderboard import (
    across_tasks,
    competing_trials,
    confirmation,
    leaderboard,
    verdict,
)
from rl.lab.reports.probes import inside, probe_table
from rl.lab.reports.ranking import COMPLETE, Ranking, rank
from rl.lab.reports.selection import selection_pictures
from rl.lab.reports.transfer import transfer_summary, transfer_table
from rl.reporting import results as names
from rl.reporting.figures.canvas import data_url
from rl.reporting.page.templates import templates
from rl.reporting.report import Additions, TaskAdditions
from rl.reporting.results import Experiment, Results
from rl.reporting.tables.sheets import write_sheet

MAX_PICTURES = 12
MAX_ROWS = 50
SHOWN_TRIALS = 10  # for each task
SHOWN_FROM_A_SEARCH = 3


@dataclass(frozen=True)
class _TaskRanking:
    task: str
    verdict: str
    table: pd.DataFrame
    picture: str | None


@dataclass(frozen=True)
class _RankingSection:
    competing_trials: list[_TaskRanking]
    across_tasks: pd.DataFrame
    unfinished: pd.DataFrame
    confirmation: list[str]


def compare_trials(results: Results, frontier: pd.DataFrame, into: Path) -> Additions:
    """Write the lab's CSV tables into a folder, and return what it adds to the page."""
    experiment = results.experiment
    ranking = rank(results, frontier)
    transfer = transfer_table(results, frontier)
    write_sheet(into / names.TRIALS, ranking.trials, ranking.varying)
    write_sheet(into / names.RUNS, ranking.runs, ranking.varying)
    for name, rows in (names.TRANSFER, transfer), (names.READABILITY, probe_table(results)):
        if len(rows):
            write_sheet(into / name, rows)

    section = _ranking_section(experiment, ranking)
    leads = {each.task: each.verdict for each in section.competing_trials}
    transfer_sections = {
        task: _html("transfer.html", table=transfer_summary(rows))
        for task, rows in transfer.groupby("task", sort=False)
    }
    most = SHOWN_FROM_A_SEARCH if experiment.search else SHOWN_TRIALS
    finished = ranking.trials[ranking.trials.seeds > 0]
    tasks = {}
    for task, trials in finished.groupby("task", sort=False).trial.agg(list).items():
        lead = leads.get(task, "")
        tasks[task] = TaskAdditions(trials[:most], len(trials), lead, transfer_sections.get(task))

    in_page_order = dict.fromkeys(run.task for run in experiment.runs)
    shown = [trial for task in in_page_order for trial in tasks[task].shown]
    closing = (
        _html("ranking.html", ranking=section, experiment=experiment),
        _html("selection.html", pictures=list(selection_pictures(results))),
        _html("probes.html", inside=inside(results, shown)),
    )
    return Additions(tasks, closing)


def _ranking_section(experiment: Experiment, ranking: Ranking) -> _RankingSection:
    objective = experiment.objective
    search = experiment.search
    # Elsewhere a trial's name gives its settings.
    settings = ranking.varying if search else []
    by_task = []
    for i, (task, rows) in enumerate(competing_trials(ranking.trials, experiment).items()):
        runs = ranking.runs[ranking.runs.trial.isin(rows.trial)]
        drawn = importances.picture(runs, ranking.varying, objective) if i < MAX_PICTURES else None
        picture = data_url(drawn) if drawn else None
        table = leaderboard(rows.head(MAX_ROWS), objective, settings)
        by_task.append(_TaskRanking(task, verdict(rows, objective), table, picture))
    stopped = ranking.trials[ranking.trials.status != COMPLETE]
    return _RankingSection(
        by_task,
        pd.DataFrame() if search else across_tasks(ranking, objective),
        stopped[["trial", "status", "reason", *settings]].head(MAX_ROWS).fillna(""),
        list(confirmation(search, objective)) if search else [],
    )


def _html(template: str, **values: Any) -> Markup:
    """The template has escaped all text, so the page may take the result as it is."""
    return Markup(templates(Path(__file__).parent).get_template(template).render(values))

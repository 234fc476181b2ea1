"""The CSV tables, frontier.png and the self-contained report.html."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from rl.data.files import write_text
from rl.reporting import results as names
from rl.reporting.figures import plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.page.sections import curve_pictures
from rl.reporting.page.templates import templates
from rl.reporting.page.views import task_view
from rl.reporting.results import Results
from rl.reporting.tables.baselines import every_baseline
from rl.reporting.tables.campaigns import effects_table, segments_table
from rl.reporting.tables.frontier import across_seeds
from rl.reporting.tables.learning import curves_table
from rl.reporting.tables.records import of_every_run
from rl.reporting.tables.scenarios import scenarios_table
from rl.reporting.tables.sheets import write_sheet
from rl.reporting.tables.wording import steps_sentence
from rl.reporting.verdicts.runs import verdicts

MAX_DETAILED_TRIALS = 24
MAX_FRONTIER_PANELS = 24


@dataclass(frozen=True)
class TaskAdditions:
    """What a comparison of one task's trials adds to that task's part of the page."""

    shown: list[str]  # the trials to show, the best first
    count: int  # of all its trials
    lead: str  # how clearly the best one leads
    section: Markup | None  # it follows the table of budgets


@dataclass(frozen=True)
class Additions:
    """What a comparison of the trials adds to the page."""

    tasks: dict[str, TaskAdditions]
    sections: tuple[Markup, ...]  # they follow the last task


def write_tables(results: Results, frontier: pd.DataFrame, into: Path) -> None:
    """Write those of the CSV tables that have rows."""
    sheets = {
        names.FRONTIER: frontier,
        names.CURVES: curves_table(results),
        names.BASELINES: every_baseline(results.experiment),
        names.EFFECTS: of_every_run(results.experiment, effects_table),
        names.SEGMENTS: of_every_run(results.experiment, segments_table),
        names.SCENARIOS: of_every_run(results.experiment, scenarios_table),
    }
    for name, rows in sheets.items():
        if len(rows):
            write_sheet(into / name, rows)


def write_page(
    results: Results, frontier: pd.DataFrame, added: Additions, into: Path, home: Path
) -> None:
    """Write the page and the picture. `home` is where the results will lie, in place of `into`."""
    experiment = results.experiment
    shown = {trial for task in added.tasks.values() for trial in task.shown}
    means = across_seeds(frontier[frontier.trial.isin(shown)])
    tables = {str(task): rows for task, rows in means.groupby("task", sort=False)}
    _write_picture(results, tables, into / names.PICTURE)

    detailed = max(1, MAX_DETAILED_TRIALS // len(tables))
    views = []
    for name, rows in tables.items():
        task = added.tasks[name]
        views.append(task_view(results, frontier, rows, task.shown, task.count, detailed, home))
    described = [view.trials[0].runs[0][0] for view in views]
    curves = curves_table(results)
    media = results.folder / names.MEDIA
    template = templates().get_template("report.html")
    page = template.render(
        experiment=experiment,
        tasks=views,
        added=added,
        failures=[each for each in verdicts(experiment, frontier, described) if not each.good],
        steps_sentence=steps_sentence,
        curves=curve_pictures(curves[curves.trial.isin(shown)]),
        media=lambda run, file: data_url((media / run.place / file).read_bytes()),
    )
    write_text(into / names.REPORT, page)


def _write_picture(results: Results, tables: dict[str, pd.DataFrame], path: Path) -> None:
    first_runs = {run.task: run for run in reversed(results.experiment.runs)}
    with panels(path, min(len(tables), MAX_FRONTIER_PANELS), (6.4, 4.2)) as axes:
        for panel, (task, table) in zip(axes, tables.items(), strict=False):
            plots.frontier(panel, table, first_runs[task].evaluated)

"""The CSV tables, frontier.png and the self-contained report.html."""

import json
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rl.data.files import write_text
from rl.policy.dial import Certificate
from rl.reporting.figures import plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.probing import inside, probe_table
from rl.reporting.results import (
    BASELINES,
    CURVES,
    FRONTIER,
    MEDIA,
    READABILITY,
    REPORT,
    RUNS,
    TRANSFER,
    TRIALS,
    Results,
    RunRecord,
)
from rl.reporting.sections import WorthSection, learning_sections, ranking_section, worth_section
from rl.reporting.tables.baselines import every_baseline
from rl.reporting.tables.frontier import NOT_MET, across_seeds, frontier_table
from rl.reporting.tables.learning import curves_table, transfer_table
from rl.reporting.tables.ranking import rank
from rl.reporting.tables.sheets import write_sheet
from rl.reporting.tables.verdict import verdicts
from rl.reporting.tables.wording import decimals, figure, readable, steps_sentence

MAX_DETAILED_TRIALS = 24
MAX_FRONTIER_PANELS = 24
SHOWN_TRIALS, SHOWN_FROM_A_SEARCH = 10, 3  # for each task


@dataclass(frozen=True)
class TrialView:
    name: str
    rows: pd.DataFrame
    table: pd.DataFrame
    runs: list[tuple[RunRecord, Certificate]]
    evidence: str | None  # pictures, as data URLs
    training: str | None

    @property
    def missed(self) -> list[float]:
        return self.rows.budget[self.rows.status == NOT_MET].tolist()

    @property
    def uncertified(self) -> list[float]:
        return self.rows.budget[self.rows.certified == "no"].tolist()


@dataclass(frozen=True)
class TaskView:
    name: str
    picture: str
    has_cost: bool
    trials: list[TrialView]  # best first
    left_out: int
    worth: WorthSection | None  # of the best trial's first seed

    @property
    def simple(self) -> pd.DataFrame | None:
        """Random and constant actions, as the best trial's first seed measured them."""
        rows = [
            {"policy": each.name}
            | {"reward": figure(each.reward, 3)}
            | {"cost": figure(each.cost, 3)}
            for each in self.trials[0].runs[0][0].evaluated.simple
        ]
        return pd.DataFrame(rows) if rows else None

    @property
    def rewards(self) -> pd.DataFrame:
        """A row for each trial, which is all there is to show without a cost."""
        rows = {trial.name: trial.table.iloc[0] for trial in self.trials}
        return pd.DataFrame(rows).T.fillna("").rename_axis("trial").reset_index()


def write_report(results: Results) -> None:
    frontier = frontier_table(results)
    curves, transfer = curves_table(results), transfer_table(results, frontier)
    sheets = {FRONTIER: frontier, CURVES: curves, TRANSFER: transfer}
    sheets[BASELINES] = every_baseline(results.experiment)
    for name, rows in (sheets | {READABILITY: probe_table(results)}).items():
        if len(rows):
            write_sheet(results.folder / name, rows)
    ranking = rank(results, frontier)
    write_sheet(results.folder / TRIALS, ranking.trials, ranking.varying)
    write_sheet(results.folder / RUNS, ranking.runs, ranking.varying)

    limit = SHOWN_FROM_A_SEARCH if results.experiment.search else SHOWN_TRIALS
    ranked = ranking.trials[ranking.trials.seeds > 0].groupby("task", sort=False).trial.agg(list)
    shown = {trial for trials in ranked for trial in trials[:limit]}
    means = across_seeds(frontier[frontier.trial.isin(shown)])
    tasks = {str(task): rows for task, rows in means.groupby("task", sort=False)}
    references = {run.task: run.evaluated for run in reversed(results.experiment.runs)}
    count = min(len(tasks), MAX_FRONTIER_PANELS)
    with panels(results.folder / "frontier.png", count, (6.4, 4.2)) as axes:
        for panel, (task, table) in zip(axes, tasks.items(), strict=False):
            plots.frontier(panel, table, references[task])

    views = []
    for task, table in tasks.items():
        picture = BytesIO()
        with panels(picture, 2, (5.4, 4)) as (left, right):
            plots.frontier(left, table, references[task])
            left.set_title("What does each budget buy?")
            plots.cost_against_budget(right, table)
        has_cost = bool(table.cost_high.any() or table.budget.any())
        detailed = max(1, MAX_DETAILED_TRIALS // len(tasks))
        trials = [
            _trial(results, table[table.trial == trial], i < detailed, has_cost)
            for i, trial in enumerate(ranked[task][:limit])
        ]
        left_out = len(ranked[task]) - len(trials)
        worth = worth_section(trials[0].runs[0][0], has_cost)
        views.append(
            TaskView(task, data_url(picture.getvalue()), has_cost, trials, left_out, worth)
        )

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["number"] = figure
    templates.filters["pretty"] = lambda value: json.dumps(value, indent=1, ensure_ascii=False)
    page = templates.get_template("report.html").render(
        experiment=results.experiment,
        tasks=views,
        verdicts=verdicts(results.experiment),
        steps_sentence=steps_sentence,
        learning=learning_sections(results, curves[curves.trial.isin(shown)], transfer),
        inside=inside(results, [trial.name for task in views for trial in task.trials]),
        ranking=ranking_section(results.experiment, ranking),
        media=lambda run, file: data_url((results.folder / MEDIA / run.place / file).read_bytes()),
    )
    write_text(results.folder / REPORT, page)


def _trial(results: Results, rows: pd.DataFrame, detailed: bool, has_cost: bool) -> TrialView:
    name, every_run = rows.trial.iloc[0], results.experiment.runs
    own = [i for i, run in enumerate(every_run) if run.trial == name]
    runs = [(every_run[i], results.certificates[i]) for i in own]
    cost = f"{{:,.{decimals(rows.cost_high)}f}}".format
    logged, table = runs[0][0].evaluated.logged, readable(rows)
    if not logged:
        table["episodes over budget"] = rows.over_budget_share.map("{:.1%}".format)
        table["and on average by"] = rows.over_budget_by.map(cost)
    if rows.unfamiliar_share.notna().all():
        table["unfamiliar steps"] = rows.unfamiliar_share.map("{:.1%}".format)
    if rows.raw_cost.notna().all():
        reward = f"{{:,.{decimals(rows.reward_high)}f}}".format
        table["raw dial's reward"] = rows.raw_reward.map(reward)
        table["raw dial's cost"] = rows.raw_cost.map(cost)
    if not has_cost:
        table = table.filter(regex="^(reward|unfamiliar|winner)")
    if not detailed:
        return TrialView(name, rows, table, runs, None, None)
    episodes, curves, autoencoder = (
        stored[stored.run.isin(own)]
        for stored in (results.episodes, results.training, results.autoencoder)
    )
    evidence, training = BytesIO(), BytesIO()
    with panels(evidence, 1 if logged else 2, (5.4, 3.6)) as axes:
        plots.calibration(axes[-1], *runs[0])
        if not logged:
            plots.cost_spread(axes[0], rows, episodes[episodes.dial == "calibrated"])
    if count := len(plots.training_titles(curves)) + bool(len(autoencoder)):
        with panels(training, count, (2.8, 2.5), columns=4) as axes:
            plots.training(axes, curves, autoencoder)
    pictures = data_url(evidence.getvalue()), data_url(training.getvalue()) if count else None
    return TrialView(name, rows, table, runs, *pictures)

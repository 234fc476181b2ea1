"""The CSV tables, frontier.png and the self-contained report.html."""

from pathlib import Path

from rl.data.files import write_text
from rl.reporting import results as names
from rl.reporting.figures import plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.page.probing import inside, probe_table
from rl.reporting.page.sections import learning_sections, ranking_section
from rl.reporting.page.templates import templates
from rl.reporting.page.views import task_view
from rl.reporting.results import Results
from rl.reporting.tables.baselines import every_baseline
from rl.reporting.tables.campaigns import every_segment
from rl.reporting.tables.frontier import across_seeds, frontier_table
from rl.reporting.tables.learning import curves_table, transfer_table
from rl.reporting.tables.ranking import rank
from rl.reporting.tables.sheets import write_sheet
from rl.reporting.tables.wording import steps_sentence
from rl.reporting.verdicts.runs import verdicts

MAX_DETAILED_TRIALS = 24
MAX_FRONTIER_PANELS = 24
SHOWN_TRIALS, SHOWN_FROM_A_SEARCH = 10, 3  # for each task


def write_report(results: Results, into: Path, home: Path) -> None:
    """`home` is where the results will lie, once `into` has taken its place."""
    frontier = frontier_table(results)
    curves, transfer = curves_table(results), transfer_table(results, frontier)
    sheets = {names.FRONTIER: frontier, names.CURVES: curves, names.TRANSFER: transfer}
    sheets[names.BASELINES] = every_baseline(results.experiment)
    sheets[names.SEGMENTS] = every_segment(results.experiment)
    for name, rows in (sheets | {names.READABILITY: probe_table(results)}).items():
        if len(rows):
            write_sheet(into / name, rows)
    ranking = rank(results, frontier)
    write_sheet(into / names.TRIALS, ranking.trials, ranking.varying)
    write_sheet(into / names.RUNS, ranking.runs, ranking.varying)

    limit = SHOWN_FROM_A_SEARCH if results.experiment.search else SHOWN_TRIALS
    ranked = ranking.trials[ranking.trials.seeds > 0].groupby("task", sort=False).trial.agg(list)
    shown = {trial for trials in ranked for trial in trials[:limit]}
    means = across_seeds(frontier[frontier.trial.isin(shown)])
    tasks = {str(task): rows for task, rows in means.groupby("task", sort=False)}
    references = {run.task: run.evaluated for run in reversed(results.experiment.runs)}
    count = min(len(tasks), MAX_FRONTIER_PANELS)
    with panels(into / names.PICTURE, count, (6.4, 4.2)) as axes:
        for panel, (task, table) in zip(axes, tasks.items(), strict=False):
            plots.frontier(panel, table, references[task])

    detailed = max(1, MAX_DETAILED_TRIALS // len(tasks))
    views = [
        task_view(results, frontier, rows, ranked[t], detailed, home) for t, rows in tasks.items()
    ]
    media = results.folder / names.MEDIA
    shown_first = [view.trials[0].runs[0][0] for view in views]
    page = (
        templates()
        .get_template("report.html")
        .render(
            experiment=results.experiment,
            tasks=views,
            failures=[
                each
                for each in verdicts(results.experiment, frontier, shown_first)
                if not each.good
            ],
            steps_sentence=steps_sentence,
            learning=learning_sections(results, curves[curves.trial.isin(shown)], transfer),
            inside=inside(results, [trial.name for task in views for trial in task.trials]),
            ranking=ranking_section(results.experiment, ranking),
            media=lambda run, file: data_url((media / run.place / file).read_bytes()),
        )
    )
    write_text(into / names.REPORT, page)

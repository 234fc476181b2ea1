"""What a command prints at the end."""

from collections.abc import Iterator
from pathlib import Path

from rl.data.files import read_record
from rl.reporting.results import FRONTIER, REPORT, SETTINGS, TRANSFER, TRIALS, WINNER, Experiment
from rl.reporting.tables.frontier import across_seeds
from rl.reporting.tables.leaderboard import competing_trials, confirmation, leaderboard, verdict
from rl.reporting.tables.learning import transfer_summary
from rl.reporting.tables.sheets import read_sheet
from rl.reporting.tables.verdict import verdicts
from rl.reporting.tables.wording import readable, steps_sentence, title_of

MAX_TRIALS = 12


def summary_text(folder: Path, experiment: Experiment | None = None) -> str:
    """The frontiers, the ranking and the warnings of a results folder, and its report's path."""
    experiment = experiment or read_record(folder / SETTINGS, Experiment)
    parts = [
        *_verdicts(experiment),
        *_frontiers(folder, experiment),
        *_rankings(folder, experiment),
        *filter(None, ["\n".join(_steps(experiment))]),
    ]
    if (folder / TRANSFER).exists():
        for task, rows in read_sheet(folder / TRANSFER).groupby("task", sort=False):
            parts.append(f"{task}: transfer\n{transfer_summary(rows).to_string(index=False)}")
    parts += [f"warning: {text}" for text in experiment.warnings]
    if experiment.search:
        parts += confirmation(experiment.search, experiment.objective)
        parts.append(f"The winner, as an experiment= for brl run: {folder / WINNER}")
    return "\n" + "\n\n".join([*parts, f"Report: {(folder / REPORT).resolve()}"])


def _verdicts(experiment: Experiment) -> Iterator[str]:
    yield from (found.text for found in verdicts(experiment))


def _steps(experiment: Experiment) -> Iterator[str]:
    for run in experiment.runs[:MAX_TRIALS]:
        if run.simulator_steps:
            about = f"{run.trial}, seed {run.seed}: " * (len(experiment.runs) > 1)
            yield about + steps_sentence(run.simulator_steps)


def _frontiers(folder: Path, experiment: Experiment) -> Iterator[str]:
    table = across_seeds(read_sheet(folder / FRONTIER))
    if experiment.search:
        table = table[table.trial == experiment.search.winner]
    trials = table.groupby(["task", "trial"], sort=False)
    for _, rows in list(trials)[:MAX_TRIALS]:
        yield f"{title_of(rows)}\n{readable(rows).to_string(index=False)}"
    known = {run.task: run.evaluated.baselines for run in reversed(experiment.runs)}
    for task, baselines in list(known.items())[:MAX_TRIALS]:
        for each in baselines:
            yield f"{task}: {each.name} earns {each.reward:.3g} at a cost of {each.cost:.3g}."
    if len(trials) > MAX_TRIALS:
        yield f"{len(trials) - MAX_TRIALS} more trials are in {folder / FRONTIER}."


def _rankings(folder: Path, experiment: Experiment) -> Iterator[str]:
    trials, objective = read_sheet(folder / TRIALS), experiment.objective
    for task, rows in list(competing_trials(trials, experiment).items())[:MAX_TRIALS]:
        table = leaderboard(rows.head(MAX_TRIALS), objective, []).iloc[:, :3]
        yield f"{task}: ranking\n{table.to_string(index=False)}\n{verdict(rows, objective)}"
    if stopped := trials.status[trials.status.isin(["failed", "pruned"])].value_counts().to_dict():
        counts = " and ".join(f"{count} {status}" for status, count in stopped.items())
        yield f"Of {len(trials)} trials, {counts}. The reasons are in {folder / TRIALS}."

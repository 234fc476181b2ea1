"""What the lab adds to a command's summary, from the tables that it wrote."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rl.lab.reports.leaderboard import competing_trials, confirmation, leaderboard, verdict
from rl.lab.reports.transfer import transfer_summary
from rl.reporting.results import TRANSFER, TRIALS, WINNER, Experiment
from rl.reporting.tables.sheets import read_sheet
from rl.reporting.terminal import MAX_TRIALS, Paragraphs


def paragraphs_on_trials(folder: Path, experiment: Experiment) -> Paragraphs:
    """The order of a results folder's trials, their ranking, transfer, and a search's winner."""
    trials = read_sheet(folder / TRIALS)
    tables = [*_rankings(folder, experiment, trials), *_transfer(folder)]
    conclusions: list[str] = []
    if experiment.search:
        conclusions += confirmation(experiment.search, experiment.objective)
        conclusions.append(f"The winner, as an experiment= for brl run: {folder / WINNER}")
    return Paragraphs(trials.trial.tolist(), tables, conclusions)


def _transfer(folder: Path) -> Iterator[str]:
    if (folder / TRANSFER).exists():
        for task, rows in read_sheet(folder / TRANSFER).groupby("task", sort=False):
            yield f"{task}: transfer\n{transfer_summary(rows).to_string(index=False)}"


def _rankings(folder: Path, experiment: Experiment, trials: pd.DataFrame) -> Iterator[str]:
    objective = experiment.objective
    for task, rows in list(competing_trials(trials, experiment).items())[:MAX_TRIALS]:
        table = leaderboard(rows.head(MAX_TRIALS), objective, []).iloc[:, :3]
        yield f"{task}: ranking\n{table.to_string(index=False)}\n{verdict(rows, objective)}"
    if stopped := trials.status[trials.status.isin(["failed", "pruned"])].value_counts().to_dict():
        counts = " and ".join(f"{count} {status}" for status, count in stopped.items())
        yield f"Of {len(trials)} trials, {counts}. The reasons are in {folder / TRIALS}."

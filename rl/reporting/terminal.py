"""What a command prints at the end."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rl.data.files import read_record
from rl.deploy.dial import Certificate
from rl.deploy.storage import CERTIFICATE
from rl.reporting.description import describe
from rl.reporting.results import (
    FRONTIER,
    POLICIES,
    REPORT,
    SETTINGS,
    TRANSFER,
    TRIALS,
    WINNER,
    Experiment,
)
from rl.reporting.tables.frontier import across_seeds
from rl.reporting.tables.leaderboard import competing_trials, confirmation, leaderboard, verdict
from rl.reporting.tables.learning import transfer_summary
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.sheets import read_sheet
from rl.reporting.tables.wording import readable, steps_sentence, title_of
from rl.reporting.verdicts.runs import verdicts

MAX_TRIALS, MAX_ROWS = 12, 15


def summary_text(folder: Path, experiment: Experiment | None = None) -> str:
    """It ends with the verdict, the best trial's table and the report's path."""
    experiment = experiment or read_record(folder / SETTINGS, Experiment)
    trials = read_sheet(folder / TRIALS)
    frontier = read_sheet(folder / FRONTIER)
    best, *others = _frontiers(folder, experiment, frontier, trials.trial.tolist())
    parts = [*others, *_rankings(folder, experiment, trials)]
    parts += filter(None, ["\n".join(_steps(experiment))])
    if (folder / TRANSFER).exists():
        for task, rows in read_sheet(folder / TRANSFER).groupby("task", sort=False):
            parts.append(f"{task}: transfer\n{transfer_summary(rows).to_string(index=False)}")
    parts += [f"warning: {text}" for text in experiment.warnings]
    if experiment.search:
        parts += confirmation(experiment.search, experiment.objective)
        parts.append(f"The winner, as an experiment= for brl run: {folder / WINNER}")
    ranked = sorted(experiment.runs, key=lambda run: run.trial != trials.trial[0])

    own = [run for run in ranked if (run.task, run.trial) == (ranked[0].task, ranked[0].trial)]
    certificates = [
        read_record(folder / POLICIES / run.place / CERTIFICATE, Certificate) for run in own
    ]
    rows = across_seeds(frontier[(frontier.task == own[0].task) & (frontier.trial == own[0].trial)])
    said = describe(Phrases.of(own[0], frontier), certificates, rows)
    parts += [" ".join(each) for each in (said.trust, said.notes) if each]
    parts += [found.text for found in verdicts(replace(experiment, runs=tuple(ranked)), frontier)]
    return "\n" + "\n\n".join([*parts, best, f"Report: {(folder / REPORT).resolve()}"])


def _steps(experiment: Experiment) -> Iterator[str]:
    for run in experiment.runs[:MAX_TRIALS]:
        if run.simulator_steps:
            about = f"{run.trial}, seed {run.seed}: " * (len(experiment.runs) > 1)
            yield about + steps_sentence(run.simulator_steps)


def _frontiers(
    folder: Path, experiment: Experiment, frontier: pd.DataFrame, ranked: list[str]
) -> Iterator[str]:
    table = across_seeds(frontier)
    if experiment.search:
        table = table[table.trial == experiment.search.winner]
    trials = sorted(table.groupby("trial"), key=lambda each: ranked.index(each[0]))
    for trial, rows in trials[:MAX_TRIALS]:
        run = next(run for run in experiment.runs if run.trial == trial)
        shown = readable(rows, run.reward_name, run.cost_name).iloc[:: -(-len(rows) // MAX_ROWS)]
        rest = f"\nAll {len(rows)} budgets are in {folder / FRONTIER}." * (len(shown) < len(rows))
        yield f"{title_of(rows)}\n{shown.to_string(index=False)}{rest}"
    if len(trials) > MAX_TRIALS:
        yield f"{len(trials) - MAX_TRIALS} more trials are in {folder / FRONTIER}."


def _rankings(folder: Path, experiment: Experiment, trials: pd.DataFrame) -> Iterator[str]:
    objective = experiment.objective
    for task, rows in list(competing_trials(trials, experiment).items())[:MAX_TRIALS]:
        table = leaderboard(rows.head(MAX_TRIALS), objective, []).iloc[:, :3]
        yield f"{task}: ranking\n{table.to_string(index=False)}\n{verdict(rows, objective)}"
    if stopped := trials.status[trials.status.isin(["failed", "pruned"])].value_counts().to_dict():
        counts = " and ".join(f"{count} {status}" for status, count in stopped.items())
        yield f"Of {len(trials)} trials, {counts}. The reasons are in {folder / TRIALS}."

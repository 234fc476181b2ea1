"""A results folder's summary, for the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rl.data.files import read_record
from rl.deploy.dial import Certificate
from rl.deploy.storage import CERTIFICATE
from rl.reporting.description import Description, describe
from rl.reporting.results import FRONTIER, POLICIES, REPORT, Experiment, RunRecord
from rl.reporting.tables.frontier import across_seeds
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.sheets import read_sheet
from rl.reporting.tables.wording import readable, steps_sentence, title_of
from rl.reporting.verdicts.runs import verdicts

MAX_TRIALS = 12
MAX_ROWS = 15


@dataclass(frozen=True)
class Paragraphs:
    """What a comparison of the trials adds to the summary."""

    ranked: list[str]  # every trial, the best first
    tables: list[str]  # these come before the warnings
    conclusions: list[str]  # and these after them


def summary(folder: Path, experiment: Experiment, added: Paragraphs) -> str:
    """It ends with the verdict, the best trial's table and the report's path."""
    frontier = read_sheet(folder / FRONTIER)
    best_table, *other_tables = _frontiers(folder, experiment, frontier, added.ranked)
    runs = sorted(experiment.runs, key=lambda run: run.trial != added.ranked[0])
    said = _description(folder, runs, frontier)
    paragraphs = [
        *other_tables,
        *added.tables,
        "\n".join(_steps(experiment)),
        *(f"warning: {text}" for text in experiment.warnings),
        *added.conclusions,
        said.worst_scenarios,
        " ".join(said.trust),
        " ".join(said.notes),
        *(each.text for each in verdicts(replace(experiment, runs=tuple(runs)), frontier)),
        best_table,
        f"Report: {(folder / REPORT).resolve()}",
    ]
    return "\n" + "\n\n".join(filter(None, paragraphs))


def _description(folder: Path, runs: list[RunRecord], frontier: pd.DataFrame) -> Description:
    """What is said of the first run's trial."""
    first = runs[0]
    seeds = [run for run in runs if (run.task, run.trial) == (first.task, first.trial)]
    files = (folder / POLICIES / run.place / CERTIFICATE for run in seeds)
    certificates = [read_record(file, Certificate) for file in files]
    rows = across_seeds(frontier[(frontier.task == first.task) & (frontier.trial == first.trial)])
    return describe(Phrases.of(first, frontier), certificates, rows)


def _steps(experiment: Experiment) -> Iterator[str]:
    for run in experiment.runs[:MAX_TRIALS]:
        if run.simulator_steps:
            about = f"{run.trial}, seed {run.seed}: " if len(experiment.runs) > 1 else ""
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
        stride = -(-len(rows) // MAX_ROWS)
        shown = readable(rows, run.reward_name, run.cost_name).iloc[::stride]
        lines = [title_of(rows), shown.to_string(index=False)]
        if len(shown) < len(rows):
            lines.append(f"All {len(rows)} budgets are in {folder / FRONTIER}.")
        yield "\n".join(lines)
    if len(trials) > MAX_TRIALS:
        yield f"{len(trials) - MAX_TRIALS} more trials are in {folder / FRONTIER}."

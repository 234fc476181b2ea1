"""What `brl run` prints at the end."""

from pathlib import Path

import pandas as pd

from rl.data.files import read_record, reading
from rl.reporting.learning import transfer_summary
from rl.reporting.metrics import ESTIMATE, across_seeds
from rl.reporting.results import FRONTIER, REPORT, SETTINGS, TRANSFER, Experiment
from rl.reporting.wording import readable

MAX_TRIALS = 12


def closing_words(folder: Path) -> str:
    with reading(folder / FRONTIER):
        frontier = pd.read_csv(
            folder / FRONTIER, dtype={"task": str}, keep_default_na=False, na_values=[""]
        )
        trials = across_seeds(frontier).groupby(["task", "trial"], sort=False)
    parts = []
    for (task, trial), rows in list(trials)[:MAX_TRIALS]:
        seeds = rows.seeds.iloc[0]
        title = f"{task}: {trial}" + (f", mean of {seeds} seeds" if seeds > 1 else "")
        title += ", estimated from logs" * (rows.evidence.iloc[0] == ESTIMATE)
        parts.append(f"{title}\n{readable(rows).to_string(index=False)}")
    if len(trials) > MAX_TRIALS:
        parts.append(f"{len(trials) - MAX_TRIALS} more trials are in {folder / FRONTIER}.")
    if (folder / TRANSFER).exists():
        runs = pd.read_csv(folder / TRANSFER, keep_default_na=False, na_values=[""])
        for task, rows in runs.groupby("task", sort=False):
            parts.append(f"{task}: transfer\n{transfer_summary(rows).to_string(index=False)}")
    parts += [f"warning: {text}" for text in read_record(folder / SETTINGS, Experiment).warnings]
    return "\n" + "\n\n".join([*parts, f"Report: {(folder / REPORT).resolve()}"])

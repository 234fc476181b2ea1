"""What `brl run` prints at the end."""

from pathlib import Path

import pandas as pd

from rl.data.files import read_record, reading
from rl.reporting.metrics import across_seeds
from rl.reporting.results import FRONTIER, REPORT, SETTINGS, Experiment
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
        parts.append(f"{title}\n{readable(rows).to_string(index=False)}")
    if len(trials) > MAX_TRIALS:
        parts.append(f"{len(trials) - MAX_TRIALS} more trials are in {folder / FRONTIER}.")
    runs = read_record(folder / SETTINGS, Experiment).runs
    parts += dict.fromkeys(f"warning: {text}" for run in runs for text in run.collected.warnings)
    return "\n" + "\n\n".join([*parts, f"Report: {(folder / REPORT).resolve()}"])

"""What the commands that make results print at the end."""

from pathlib import Path

from rl.data.files import read_record
from rl.lab.reports.terminal import paragraphs_on_trials
from rl.reporting import terminal
from rl.reporting.results import SETTINGS, Experiment


def summary_text(folder: Path, experiment: Experiment | None = None) -> str:
    """The summary of a results folder. By default it is of the experiment that is stored there."""
    experiment = experiment or read_record(folder / SETTINGS, Experiment)
    return terminal.summary(folder, experiment, paragraphs_on_trials(folder, experiment))

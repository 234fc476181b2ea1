"""A results folder. Everything in the report is made from it alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rl.data.files import read_record
from rl.data.summaries import Calibrated, Collected, Evaluated, Fitted, Rendered
from rl.data.tables import read_table
from rl.data.words import listed
from rl.policy.dial import Certificate
from rl.policy.storage import CERTIFICATE

SETTINGS, FRONTIER, REPORT = "settings.json", "frontier.csv", "report.html"
POLICIES, MEDIA, TENSORBOARD = "policies", "media", "tensorboard"
EPISODES = "tables/episodes.parquet"
TRAINING = "tables/training.parquet"
AUTOENCODER = "tables/autoencoder.parquet"
STAMP = ".generated"


@dataclass(frozen=True)
class RunRecord:
    trial: str
    task: str
    env: str
    learner: str
    seed: int
    place: str  # its folder under policies/ and media/
    jobs: dict[str, str]  # each stage's hash in the cache
    settings: dict[str, Any]
    collected: Collected
    fitted: Fitted
    calibrated: Calibrated
    evaluated: Evaluated
    rendered: Rendered | None  # only each trial's first seed is drawn


@dataclass(frozen=True)
class Experiment:
    name: str
    versions: dict[str, str]
    runs: tuple[RunRecord, ...]

    @property
    def warnings(self) -> list[str]:
        """Each once, with the trials that it is about, unless that is all of them."""
        trials: dict[str, dict[str, None]] = {}
        for run in self.runs:
            for text in *run.collected.warnings, *run.evaluated.warnings:
                trials.setdefault(text, {})[run.trial] = None
        count = len({run.trial for run in self.runs})
        return [
            text if len(some) == count else f"{listed(some, 3)}: {text}"
            for text, some in trials.items()
        ]


@dataclass(frozen=True)
class Results:
    """Each table has a `run` column, which indexes `experiment.runs` and `certificates`."""

    folder: Path
    experiment: Experiment
    certificates: tuple[Certificate, ...]
    episodes: pd.DataFrame
    training: pd.DataFrame
    autoencoder: pd.DataFrame


def load(folder: Path) -> Results:
    experiment = read_record(folder / SETTINGS, Experiment)
    certificates = tuple(
        read_record(folder / POLICIES / run.place / CERTIFICATE, Certificate)
        for run in experiment.runs
    )
    tables = (read_table(folder / name) for name in (EPISODES, TRAINING, AUTOENCODER))
    return Results(folder, experiment, certificates, *tables)


def claim(folder: Path) -> Path:
    """Make a folder that the next analysis of this name may delete."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / STAMP).touch()
    return folder

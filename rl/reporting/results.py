"""A results folder. Everything in the report is made from it alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from rl.data.files import check_inside, read_record
from rl.data.summaries import Calibrated, Collected, Evaluated, Fitted, Rendered
from rl.data.tables import read_table
from rl.data.words import listed
from rl.deploy.dial import Certificate
from rl.deploy.storage import CERTIFICATE
from rl.types import USUAL_OBJECTIVE, Objective

SETTINGS, FRONTIER, REPORT = "settings.json", "frontier.csv", "report.html"
POLICIES, MEDIA = "policies", "media"
EPISODES = "tables/episodes.parquet"
TRAINING = "tables/training.parquet"
AUTOENCODER = "tables/autoencoder.parquet"
PROGRESS, SELECTION = "tables/progress.parquet", "tables/selection.parquet"
PROBE, PROJECTIONS = "tables/probe.parquet", "tables/projections.parquet"
CURVES, TRANSFER, READABILITY = "curves.csv", "transfer.csv", "probe.csv"
TRIALS, RUNS, BASELINES = "trials.csv", "runs.csv", "baselines.csv"
EFFECTS = "effects.csv"
SEGMENTS = "segments.csv"
SCENARIOS = "scenarios.csv"
WINNER, FRESH = "winner.yaml", "fresh"  # a search's experiment file, and its run on fresh seeds
NO_ROWS: dict[str, dict[str, type]] = {
    TRAINING: {"network": str}
    | dict.fromkeys(("iteration", "updates", "loss", "start_reward", "start_cost"), float),
    AUTOENCODER: {"updates": int, "loss": float},
    PROGRESS: {"steps": int, "reward": float, "cost": float, "gate": float}
    | {"updates": float, "multiplier": float},
    SELECTION: {"steps": int, "source": str, "error": float, "chosen": bool},
    PROBE: {"network": str, "step": int, "accuracy": float, "chance": float, "episodes": int},
    PROJECTIONS: {"step": int, "label": str, "network": str, "method": str, "x": float, "y": float},
}
TABLES = (EPISODES, *NO_ROWS)
PICTURE = "frontier.png"
ALWAYS = (SETTINGS, FRONTIER, REPORT, PICTURE, TRIALS, RUNS, EPISODES)
# These may be absent.
OCCASIONAL = (*NO_ROWS, CURVES, TRANSFER, READABILITY, BASELINES, EFFECTS, SEGMENTS, SCENARIOS)
ABSENT = {PROGRESS: {"updates": float("nan"), "multiplier": 0.0}}  # columns that a table may lack


@dataclass(frozen=True)
class NamedRun:
    """What was found of a policy, and the settings that hold the user's names for things."""

    evaluated: Evaluated
    settings: dict[str, Any]

    @property
    def reward_name(self) -> str:
        return str(self.settings["env"].get("reward_key", "reward"))

    @property
    def cost_name(self) -> str:
        """The name of a single cost."""
        env = self.settings["env"]
        return str((env.get("costs") or [env.get("cost_key", "cost")])[0])

    @property
    def unit(self) -> str:
        """What the user would call an episode."""
        return "row" if self.settings["env"].get("episode_key") == "none" else "episode"


@dataclass(frozen=True)
class RunRecord(NamedRun):
    trial: str
    task: str
    env: str
    learner: str
    seed: int
    place: str  # its folder under policies/ and media/
    jobs: dict[str, str]  # each stage's hash in the cache, which is empty if it ran from Python
    collected: Collected
    fitted: Fitted
    calibrated: Calibrated
    rendered: Rendered | None  # only each trial's first seed is drawn
    target: str | None = None  # which variant of the task it learns
    swept: dict[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()  # the keys that the user set, and that changed nothing in it

    def __post_init__(self) -> None:
        check_inside(self.place)

    @property
    def simulator_steps(self) -> dict[str, int]:
        """The steps of each stage. There are none for logs, or in results that did not count."""
        counts: Any = self.collected.steps, self.calibrated.steps, self.evaluated.steps
        steps = dict(zip(("training", "calibration", "evaluation"), counts, strict=True))
        return {} if None in steps.values() else steps

    @property
    def method(self) -> str | None:
        """How the run chose a source to transfer from."""
        return self.settings["transfer"]["method"] if self.target else None


@dataclass(frozen=True)
class Unfinished:
    """A trial that has no results."""

    task: str
    trial: str
    status: str
    reason: str
    env: str = ""
    learner: str = ""
    swept: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Searched:
    """How a search went, and each fresh seed's objective for its winner and its starting point."""

    sampler: str
    winner: str
    fresh_seeds: tuple[int, ...]
    fresh: dict[str, tuple[float | None, ...]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Experiment:
    stored_as = "experiment"  # see rl/data/migrations.py

    name: str
    versions: dict[str, str]
    runs: tuple[RunRecord, ...]
    unfinished: tuple[Unfinished, ...] = ()
    search: Searched | None = None

    def __post_init__(self) -> None:
        if not self.runs:
            raise ValueError("it has no runs")

    @property
    def objective(self) -> Objective:
        return self.runs[0].settings.get("objective", USUAL_OBJECTIVE)

    @property
    def ignored_keys(self) -> list[str]:
        """A warning, if no run had a use for some keys that the user set."""
        keys = [key for key in self.runs[0].ignored if all(key in run.ignored for run in self.runs)]
        return [without_effect(keys)] if keys else []

    @property
    def warnings(self) -> list[str]:
        """Each warning once, with the trials that it is about, unless that is all of them."""
        trials: dict[str, dict[str, None]] = {}
        for run in self.runs:
            for text in *run.collected.warnings, *run.evaluated.warnings:
                trials.setdefault(text, {})[run.trial] = None
        count = len({run.trial for run in self.runs})
        skipped = (each for each in self.unfinished if each.status == "skipped")
        notes = [f"Skipped {each.trial}: {each.reason}" for each in skipped]
        some = (f"{listed(own, 3)}: " * (len(own) < count) + text for text, own in trials.items())
        return [*(self.search.notes if self.search else notes), *self.ignored_keys, *some]


@dataclass(frozen=True)
class Results:
    """Each table has a `run` column, which indexes `experiment.runs` and `certificates`."""

    folder: Path
    experiment: Experiment
    certificates: tuple[Certificate, ...]
    episodes: pd.DataFrame
    training: pd.DataFrame
    autoencoder: pd.DataFrame
    progress: pd.DataFrame
    selection: pd.DataFrame
    probe: pd.DataFrame
    projections: pd.DataFrame

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, Path(name).stem) for name in TABLES}


def without_effect(keys: list[str]) -> str:
    reason = f"no learner or estimate that ran on this source takes {'them' if keys[1:] else 'it'}"
    return f"Setting {listed(keys)} had no effect, since {reason}." * bool(keys)


def load(folder: Path) -> Results:
    experiment = read_record(folder / SETTINGS, Experiment)
    certificates = tuple(
        read_record(folder / POLICIES / run.place / CERTIFICATE, Certificate)
        for run in experiment.runs
    )
    return Results(folder, experiment, certificates, *(_table(folder, name) for name in TABLES))


def joined_table(name: str, parts: Iterable[tuple[int, pd.DataFrame]]) -> pd.DataFrame:
    """One of `TABLES`, from its parts, each with the index of its run."""
    tables = [part.assign(run=run) for run, part in parts if len(part)]
    return pd.concat(tables, ignore_index=True) if tables else no_rows(name)


def no_rows(name: str) -> pd.DataFrame:
    columns = NO_ROWS[name] | {"run": int}
    return pd.DataFrame(columns=list(columns)).astype(columns)


def _table(folder: Path, name: str) -> pd.DataFrame:
    if name in NO_ROWS and not (folder / name).exists():
        return no_rows(name)
    table = read_table(folder / name)
    return table.assign(
        **{key: value for key, value in ABSENT.get(name, {}).items() if key not in table}
    )


def data_stage(jobs: dict[str, str]) -> str:
    """The stage whose folder holds a run's transitions."""
    return "collect" if "collect" in jobs else "fit"


def run_behind(policy: Path) -> RunRecord | None:
    """For a policy folder that lies in its results."""
    for folder in policy.parents[2:3]:
        if (folder / SETTINGS).is_file():
            runs = read_record(folder / SETTINGS, Experiment).runs
            return next((run for run in runs if folder / POLICIES / run.place == policy), None)
    return None

"""Gather every trial and seed into results/<name>/, and write the report from what is there."""

import platform
import shutil
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd

from rl.data.boards import TENSORBOARD
from rl.data.files import STAMP, claim, read_record, write_record
from rl.data.summaries import (
    COLLECTED,
    CURVES,
    EPISODES,
    POLICY,
    PROGRESS,
    REFERENCE,
    SELECTION,
    SUMMARY,
    TRAINING,
    Calibrated,
    Collected,
    Evaluated,
    Fitted,
    Rendered,
)
from rl.data.tables import read_table, write_table
from rl.data.words import slug
from rl.nets import autoencoder
from rl.planning.job import Job
from rl.planning.locations import CACHE
from rl.reporting import results
from rl.reporting.boards import write_tensorboard
from rl.reporting.report import write_report
from rl.stages.entry import main

PACKAGES = (
    "budgeted-rl",
    "gymnasium",
    "hydra-core",
    "numba",
    "numpy",
    "scipy",
    "snakemake",
    "stable-baselines3",
    "torch",
)


def run(job: Job, threads: int) -> None:
    folder, entries = job.folder, job.settings["runs"]
    _clear(folder)
    places = _folder_names([entry["trial"] for entry in entries])
    runs = tuple(_gather(folder, entry, places[entry["trial"]]) for entry in entries)
    versions = {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES}
    unfinished = tuple(results.Unfinished(**each) for each in job.settings["unfinished"])
    experiment = results.Experiment(job.settings["name"], versions, runs, unfinished)
    write_record(folder / results.SETTINGS, experiment)
    for name, stage, file in (
        (results.EPISODES, "evaluate", EPISODES),
        (results.TRAINING, "fit", CURVES),
        (results.AUTOENCODER, "fit_autoencoder", CURVES),
        (results.PROGRESS, "fit", PROGRESS),
        (results.SELECTION, "fit", SELECTION),
    ):
        paths = [(i, f / file) for i, entry in enumerate(entries) for f in _each(entry, stage)]
        tables = [read_table(path).assign(run=i) for i, path in paths if path.exists()]
        if tables:
            write_table(folder / name, pd.concat(tables, ignore_index=True))

    stored = results.load(folder)
    write_report(stored)
    if job.settings["tensorboard"]:
        write_tensorboard(stored)


def _clear(folder: Path) -> None:
    """Remove what an earlier analysis wrote here, and leave any file of the user's own."""
    for marker in folder.glob(".done-*"):
        marker.unlink()
    for name in results.OCCASIONAL if (folder / results.SETTINGS).exists() else ():
        (folder / name).unlink(missing_ok=True)
    for parent in results.POLICIES, results.MEDIA, TENSORBOARD:
        for stamp in (folder / parent).glob(f"*/seed*/{STAMP}"):
            shutil.rmtree(stamp.parent)
            if not any(stamp.parents[1].iterdir()):
                stamp.parents[1].rmdir()


def _gather(folder: Path, entry: dict[str, Any], trial_folder: str) -> results.RunRecord:
    place = f"{trial_folder}/seed{entry['seed']}"
    policy = claim(folder / results.POLICIES / place)
    shutil.copytree(_cached(entry, "calibrate") / POLICY, policy, dirs_exist_ok=True)
    if "fit_autoencoder" in entry["jobs"]:
        for name in autoencoder.DESCRIPTION, autoencoder.WEIGHTS, REFERENCE:
            shutil.copy(_cached(entry, "fit_autoencoder") / name, policy)
    for i, fit in enumerate(_each(entry, "fit")):
        if (fit / TRAINING).exists():
            shutil.copytree(fit / TRAINING, policy / TRAINING / str(i), dirs_exist_ok=True)
    rendered = None
    if "render" in entry["jobs"]:
        rendered = read_record(_cached(entry, "render") / SUMMARY, Rendered)
        media = claim(folder / results.MEDIA / place)
        for exhibit in (*rendered.behaviour, *rendered.learning):
            if exhibit.file:
                shutil.copy(_cached(entry, "render") / exhibit.file, media)
    return results.RunRecord(
        **entry,
        place=place,
        collected=read_record(
            _cached(entry, results.data_stage(entry["jobs"])) / COLLECTED, Collected
        ),
        fitted=read_record(_cached(entry, "fit") / SUMMARY, Fitted),
        calibrated=read_record(_cached(entry, "calibrate") / SUMMARY, Calibrated),
        evaluated=read_record(_cached(entry, "evaluate") / SUMMARY, Evaluated),
        rendered=rendered,
    )


def _each(entry: dict[str, Any], stage: str) -> list[Path]:
    """A stage's folders: `fit` has one for each of an online learner's multipliers."""
    jobs = entry["jobs"].items()
    return [CACHE / stage / key for role, key in jobs if role.partition(".")[0] == stage]


def _cached(entry: dict[str, Any], stage: str) -> Path:
    return _each(entry, stage)[0]


def _folder_names(trials: list[str]) -> dict[str, str]:
    """A safe and distinct name for each trial."""
    names: dict[str, str] = {}
    for trial in dict.fromkeys(trials):
        name = slug(trial.replace("learner=", ""))
        names[trial] = f"{name}~{len(names)}" if name in names.values() else name
    return names


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


if __name__ == "__main__":
    main("analyze", run)

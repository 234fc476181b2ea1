"""Writing a results folder's records and tables."""

import platform
import shutil
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rl.data.boards import TENSORBOARD
from rl.data.files import STAMP, write_record
from rl.data.tables import write_table
from rl.data.words import slug
from rl.reporting.results import EPISODES, MEDIA, OCCASIONAL, POLICIES, SETTINGS, Results, RunRecord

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


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES}


def placed(runs: Iterable[RunRecord]) -> tuple[RunRecord, ...]:
    """The runs, each with a safe and distinct folder as its `place`."""
    names: dict[str, str] = {}
    for run in (runs := list(runs)):
        if run.trial not in names:
            name = slug(run.trial.replace("learner=", ""))
            names[run.trial] = f"{name}~{len(names)}" if name in names.values() else name
    return tuple(replace(run, place=f"{names[run.trial]}/seed{run.seed}") for run in runs)


def store(results: Results) -> None:
    """Write everything but the policies and the pictures, in place of any earlier results."""
    _clear(results.folder)
    write_record(results.folder / SETTINGS, results.experiment)
    for name, table in results.tables.items():
        if len(table) or name == EPISODES:
            write_table(results.folder / name, table)


def outdate(folder: Path) -> None:
    """The next `brl run` of this name then writes the folder again."""
    for marker in folder.glob(".done-*"):
        marker.unlink()


def _clear(folder: Path) -> None:
    """Remove what an earlier analysis wrote here, and leave any file of the user's own."""
    outdate(folder)
    for name in OCCASIONAL if (folder / SETTINGS).exists() else ():
        (folder / name).unlink(missing_ok=True)
    for parent in POLICIES, MEDIA, TENSORBOARD:
        for stamp in (folder / parent).glob(f"*/seed*/{STAMP}"):
            shutil.rmtree(stamp.parent)
            if not any(stamp.parents[1].iterdir()):
                stamp.parents[1].rmdir()


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"

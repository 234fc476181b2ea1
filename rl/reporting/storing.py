"""Writing a results folder's records and tables."""

import platform
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version

from rl.data.files import write_record
from rl.data.tables import write_table
from rl.data.words import slug
from rl.reporting.results import EPISODES, SETTINGS, Results, RunRecord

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
    """Write everything but the policies and the pictures."""
    write_record(results.folder / SETTINGS, results.experiment)
    for name, table in results.tables.items():
        if len(table) or name == EPISODES:
            write_table(results.folder / name, table)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"

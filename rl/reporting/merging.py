"""Several experiments' stored results as one."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.data.words import flattened, show
from rl.reporting.results import MEDIA, POLICIES, TABLES, Experiment, Results, RunRecord
from rl.reporting.storing import placed, store

NOT_COMPARED = ("name", "trial", "seed", "budgets", "objective", "solved", "tensorboard")


def merge(parts: Sequence[Results], folder: Path, title: str) -> Results:
    """Stores them in `folder`, with their policies and pictures."""
    names = [part.experiment.name for part in parts]
    if len(set(names)) < len(names):
        names = [str(part.folder) for part in parts]
    runs: list[RunRecord] = []
    unfinished, tables = [], []
    for name, part in zip(names, parts, strict=True):
        tables.append({k: rows.assign(run=rows.run + len(runs)) for k, rows in part.tables.items()})
        runs += [_from(name, run) for run in part.experiment.runs]
        unfinished += [_from(name, each) for each in part.experiment.unfinished]
    versions = {
        package: " or ".join(dict.fromkeys(p.experiment.versions.get(package, "?") for p in parts))
        for package in parts[0].experiment.versions
    }
    experiment = Experiment(title, versions, placed(_compared(runs)), tuple(unfinished))
    merged = Results(
        folder,
        experiment,
        tuple(certificate for part in parts for certificate in part.certificates),
        *(pd.concat([each[name] for each in tables], ignore_index=True) for name in TABLES),
    )
    store(merged)
    origins = ((part.folder, run.place) for part in parts for run in part.experiment.runs)
    for (origin, place), run in zip(origins, experiment.runs, strict=True):
        for parent in POLICIES, MEDIA:
            if (origin / parent / place).is_dir():
                shutil.copytree(origin / parent / place, folder / parent / run.place)
    return merged


def _from(name: str, run: Any) -> Any:
    return replace(run, trial=f"{name}: {run.trial}", swept={"experiment": name} | run.swept)


def _compared(runs: list[RunRecord]) -> list[RunRecord]:
    """Each with the settings in which it differs from another, and a task that tells them apart."""
    flat = [{k: show(v) for k, v in flattened(run.settings).items()} for run in runs]
    values: dict[tuple[str, str], set[str]] = {}
    for run, settings in zip(runs, flat, strict=True):
        for key, value in settings.items():
            values.setdefault((_kind(run, key), key), set()).add(value)
    compared = []
    for run, settings in zip(runs, flat, strict=True):
        differs = {
            key: value
            for key, value in settings.items()
            if len(values[_kind(run, key), key]) > 1 and key.partition(".")[0] not in NOT_COMPARED
        }
        of_task = [
            f"{k}={v}" for k, v in differs.items() if k.startswith(("env.", "gamma", "risk."))
        ]
        task = " ".join([run.env, *of_task]) if of_task else run.task
        swept = run.swept | differs | {"learner": run.learner}
        compared.append(replace(run, swept=swept, task=task))
    return compared


def _kind(run: RunRecord, key: str) -> str:
    """The group within which a key is compared. Different learners' defaults are not."""
    return {"env": run.env, "learner": run.learner}.get(key.partition(".")[0], "")

"""Runs' records and tables, read from the cache. An `entry` is what the planner says of a run."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from rl.data.files import read_record
from rl.data.summaries import (
    COLLECTED,
    CURVES,
    EPISODES,
    POLICY,
    PROBE,
    PROGRESS,
    PROJECTIONS,
    SELECTION,
    SUMMARY,
    Calibrated,
    Collected,
    Evaluated,
    Fitted,
    Rendered,
)
from rl.data.tables import read_table
from rl.planning.locations import CACHE, RESULTS
from rl.policy.dial import Certificate
from rl.policy.storage import CERTIFICATE
from rl.reporting import results
from rl.reporting.storing import package_versions, placed

Entry = dict[str, Any]

ORIGINS = {
    results.EPISODES: ("evaluate", EPISODES),
    results.TRAINING: ("fit", CURVES),
    results.AUTOENCODER: ("fit_autoencoder", CURVES),
    results.PROGRESS: ("fit", PROGRESS),
    results.SELECTION: ("fit", SELECTION),
    results.PROBE: ("probe", PROBE),
    results.PROJECTIONS: ("probe", PROJECTIONS),
}


def gathered(settings: dict[str, Any]) -> results.Results:
    """From the settings of an `analyze` job. It writes nothing."""
    entries = settings["runs"]
    experiment = results.Experiment(
        settings["name"],
        package_versions(),
        placed(map(_record, entries)),
        tuple(results.Unfinished(**each) for each in settings["unfinished"]),
        TypeAdapter(results.Searched | None).validate_python(settings.get("search")),
    )
    certificates = tuple(
        read_record(cached(entry, "calibrate") / POLICY / CERTIFICATE, Certificate)
        for entry in entries
    )
    tables = (_table(entries, name) for name in results.TABLES)
    return results.Results(RESULTS / settings["name"], experiment, certificates, *tables)


def each_cached(entry: Entry, stage: str) -> list[Path]:
    """A stage's folders: `fit` has one for each of an online learner's multipliers."""
    jobs = entry["jobs"].items()
    return [CACHE / stage / key for role, key in jobs if role.partition(".")[0] == stage]


def cached(entry: Entry, stage: str) -> Path:
    return each_cached(entry, stage)[0]


def _record(entry: Entry) -> results.RunRecord:
    def summary(stage: str, kind: type[Any]) -> Any:
        ran = stage in entry["jobs"]
        return read_record(cached(entry, stage) / SUMMARY, kind) if ran else None

    data = each_cached(entry, results.data_stage(entry["jobs"]))
    return results.RunRecord(
        **entry,
        place="",
        collected=Collected.joined([read_record(each / COLLECTED, Collected) for each in data]),
        fitted=summary("fit", Fitted),
        calibrated=summary("calibrate", Calibrated),
        evaluated=summary("evaluate", Evaluated),
        rendered=summary("render", Rendered),
    )


def _table(entries: list[Entry], name: str) -> pd.DataFrame:
    stage, file = ORIGINS[name]
    paths = [(i, f / file) for i, entry in enumerate(entries) for f in each_cached(entry, stage)]
    return results.joined_table(name, ((i, read_table(path)) for i, path in paths if path.exists()))

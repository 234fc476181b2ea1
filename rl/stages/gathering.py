"""Runs' records and tables, from their stages. An `entry` is what the planner says of a run."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from rl.data import summaries as names
from rl.data.files import adapter
from rl.data.summaries import Calibrated, Collected, Evaluated, Fitted, Rendered
from rl.data.tables import read_table
from rl.deploy.dial import Certificate
from rl.planning.locations import CACHE, RESULTS
from rl.reporting import results
from rl.reporting.storing import package_versions, placed
from rl.stages.call import Outputs

Entry = dict[str, Any]
Stages = dict[str, Outputs]  # one run's, by name

ORIGINS = {
    results.EPISODES: ("evaluate", names.EPISODES),
    results.TRAINING: ("fit", names.CURVES),
    results.AUTOENCODER: ("fit_autoencoder", names.CURVES),
    results.PROGRESS: ("fit", names.PROGRESS),
    results.SELECTION: ("fit", names.SELECTION),
    results.PROBE: ("probe", names.PROBE),
    results.PROJECTIONS: ("probe", names.PROJECTIONS),
}


def gathered(
    settings: dict[str, Any], runs: list[Stages] | None = None, folder: Path | None = None
) -> results.Results:
    """The results that an `analyze` job's settings describe. By default, runs are in the cache."""
    runs = runs or list(map(cached, settings["runs"]))
    experiment = results.Experiment(
        settings["name"],
        package_versions(),
        placed(map(_record, settings["runs"], runs)),
        tuple(results.Unfinished(**each) for each in settings.get("unfinished", ())),
        adapter(results.Searched | None).validate_python(settings.get("search")),
    )
    certificates = tuple(each["calibrate"].record(names.CERTIFIED, Certificate) for each in runs)
    tables = (_table(runs, name) for name in results.TABLES)
    return results.Results(folder or RESULTS / settings["name"], experiment, certificates, *tables)


def cached(entry: Entry) -> Stages:
    jobs = entry["jobs"].items()
    return {name: Outputs(CACHE / name.partition(".")[0] / key) for name, key in jobs}


def each_of(stages: Stages, stage: str) -> list[Outputs]:
    """A stage's outputs for the run's own learner. `fit` has them for each of its separate fits."""
    return [each for name, each in stages.items() if re.fullmatch(rf"{stage}(\.\d+)?", name)]


def _record(entry: Entry, stages: Stages) -> results.RunRecord:
    kinds = {"fit": Fitted, "calibrate": Calibrated, "evaluate": Evaluated, "render": Rendered}
    each: Any = (
        stages[s].record(names.SUMMARY, k) if s in stages else None for s, k in kinds.items()
    )
    (fitted, calibrated, evaluated, rendered), about = each, dict(entry)
    unread = fitted.unread + evaluated.unread
    # The first is what the learner itself played, and any others add their steps.
    played = dict.fromkeys([*each_of(stages, "collect"), *each_of(stages, "fit"), *stages.values()])
    data = [each for each in played if names.COLLECTED in each]
    ignored = tuple(key for key, given in about.pop("keys").items() if not given or key in unread)
    return results.RunRecord(
        **about,
        place="",
        collected=Collected.joined([each.record(names.COLLECTED, Collected) for each in data]),
        fitted=fitted,
        calibrated=calibrated,
        evaluated=evaluated,
        rendered=rendered,
        ignored=ignored,
    )


def _table(runs: list[Stages], name: str) -> pd.DataFrame:
    stage, file = ORIGINS[name]
    made = [(i, each) for i, run in enumerate(runs) for each in each_of(run, stage) if file in each]
    return results.joined_table(
        name, ((i, pd.DataFrame(each.get(file, read_table))) for i, each in made)
    )

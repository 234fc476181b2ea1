"""Writing a results folder's records and tables."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rl.data.boards import TENSORBOARD
from rl.data.files import STAMP, write_record
from rl.data.tables import write_table
from rl.data.words import slug
from rl.reporting.results import MEDIA, OCCASIONAL, POLICIES, SETTINGS, Results, RunRecord


def placed(runs: Iterable[RunRecord]) -> tuple[RunRecord, ...]:
    """Each with a safe and distinct folder."""
    names: dict[str, str] = {}
    for run in (runs := list(runs)):
        if run.trial not in names:
            name = slug(run.trial.replace("learner=", ""))
            names[run.trial] = f"{name}~{len(names)}" if name in names.values() else name
    return tuple(replace(run, place=f"{names[run.trial]}/seed{run.seed}") for run in runs)


def store(results: Results) -> None:
    """All but the policies and the media, in place of any earlier results."""
    _clear(results.folder)
    write_record(results.folder / SETTINGS, results.experiment)
    for name, table in results.tables.items():
        if len(table) or name not in OCCASIONAL:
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

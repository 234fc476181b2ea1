"""Gather every trial and seed into results/<name>/, and write the report from what is there."""

from dataclasses import replace
from pathlib import Path

from rl.data.files import write_text
from rl.data.summaries import AUTOENCODER, POLICY, REFERENCE, TRAINING
from rl.lab.reports.boards import write_tensorboard
from rl.lab.reports.page import compare_trials
from rl.reporting import results
from rl.reporting.publishing import publishing
from rl.reporting.report import write_page, write_tables
from rl.reporting.storing import store
from rl.reporting.tables.frontier import frontier_table
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.gathering import Stages, cached, each_of, gathered


def run(call: Call) -> None:
    settings = call.settings
    runs = list(map(cached, settings["runs"]))
    publish(gathered(settings), runs, settings["tensorboard"], settings.get("winner"))


def publish(
    found: results.Results, runs: list[Stages], tensorboard: bool, winner: str | None = None
) -> None:
    """Write a results folder, with the policies and pictures of each run's stages."""
    with publishing(found.folder) as staged:
        store(replace(found, folder=staged))
        for stages, record in zip(runs, found.experiment.runs, strict=True):
            _copy_outputs(stages, record, staged)
        stored = results.load(staged)
        write_report(stored, staged, found.folder)
        if tensorboard:
            write_tensorboard(stored)
        if winner:
            write_text(staged / results.WINNER, winner)


def write_report(stored: results.Results, into: Path, home: Path) -> None:
    """Write the tables and the page. `home` is where the results will lie, in place of `into`."""
    frontier = frontier_table(stored)
    write_tables(stored, frontier, into)
    write_page(stored, frontier, compare_trials(stored, frontier, into), into, home)


def _copy_outputs(stages: Stages, record: results.RunRecord, folder: Path) -> None:
    policy = folder / results.POLICIES / record.place
    media = folder / results.MEDIA / record.place
    stages["calibrate"].copy(POLICY, policy)
    for each in stages["calibrate"], *each_of(stages, "fit_autoencoder"):
        each.copy(AUTOENCODER, policy)
        each.copy(REFERENCE, policy / REFERENCE)
    for i, fit in enumerate(each_of(stages, "fit")):
        fit.copy(TRAINING, policy / TRAINING / str(i))
    for exhibit in record.rendered.behaviour + record.rendered.learning if record.rendered else ():
        if exhibit.file:
            media.mkdir(parents=True, exist_ok=True)
            stages["render"].copy(exhibit.file, media / exhibit.file)


if __name__ == "__main__":
    main("analyze")

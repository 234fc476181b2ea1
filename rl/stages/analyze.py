"""Gather every trial and seed into results/<name>/, and write the report from what is there."""

import shutil
from pathlib import Path

from rl.data.files import claim, write_text
from rl.data.summaries import POLICY, REFERENCE, TRAINING
from rl.nets import autoencoder
from rl.planning.job import Job
from rl.reporting import results
from rl.reporting.boards import write_tensorboard
from rl.reporting.report import write_report
from rl.reporting.storing import store
from rl.stages.entry import main
from rl.stages.gathering import Entry, cached, each_cached, gathered


def run(job: Job, threads: int) -> None:
    found = gathered(job.settings)
    store(found)
    for entry, record in zip(job.settings["runs"], found.experiment.runs, strict=True):
        _copy_policy(entry, claim(job.folder / results.POLICIES / record.place))
        if rendered := record.rendered:
            media = claim(job.folder / results.MEDIA / record.place)
            for exhibit in (*rendered.behaviour, *rendered.learning):
                if exhibit.file:
                    shutil.copy(cached(entry, "render") / exhibit.file, media)
    if "winner" in job.settings:
        write_text(job.folder / results.WINNER, job.settings["winner"])
    stored = results.load(job.folder)
    write_report(stored)
    if job.settings["tensorboard"]:
        write_tensorboard(stored)


def _copy_policy(entry: Entry, policy: Path) -> None:
    shutil.copytree(cached(entry, "calibrate") / POLICY, policy, dirs_exist_ok=True)
    if "fit_autoencoder" in entry["jobs"]:
        for name in autoencoder.DESCRIPTION, autoencoder.WEIGHTS, REFERENCE:
            shutil.copy(cached(entry, "fit_autoencoder") / name, policy)
    for i, fit in enumerate(each_cached(entry, "fit")):
        if (fit / TRAINING).exists():
            shutil.copytree(fit / TRAINING, policy / TRAINING / str(i), dirs_exist_ok=True)


if __name__ == "__main__":
    main("analyze")

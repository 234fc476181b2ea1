"""Fit the autoencoder to the collected transitions, and store it with a sample of them."""

from rl.data.summaries import CURVES, TRANSITIONS
from rl.data.tables import write_table
from rl.data.transitions import read_transitions
from rl.learners.autoencoder import FitAutoencoder
from rl.planning.job import Job
from rl.stages.entry import main
from rl.steps.fit_autoencoder import fit_autoencoder


def run(job: Job, threads: int) -> None:
    batch = read_transitions(job.input("data") / TRANSITIONS)
    model = fit_autoencoder(batch, job.section("autoencoder", FitAutoencoder), job.context(threads))
    model.save(job.folder)
    write_table(job.folder / CURVES, model.curve)


if __name__ == "__main__":
    main("fit_autoencoder")

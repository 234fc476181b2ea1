"""Learn what the data looks like, and the error level that marks a transition as unfamiliar."""

from rl.data.checkpoints import Checkpoints
from rl.data.summaries import CURVES, TRANSITIONS
from rl.data.tables import write_table
from rl.data.transitions import read_transitions
from rl.learners.autoencoder import FitAutoencoder
from rl.nets.autoencoder import save_autoencoder
from rl.planning.job import Job
from rl.stages.entry import main


def run(job: Job, threads: int) -> None:
    batch = read_transitions(job.input("collect") / TRANSITIONS)
    model, curve = job.section("autoencoder", FitAutoencoder).fit(
        batch, job.settings["seed"], job.settings["device"], Checkpoints(job.scratch)
    )
    save_autoencoder(job.folder, model)
    write_table(job.folder / CURVES, curve)


if __name__ == "__main__":
    main("fit_autoencoder", run)

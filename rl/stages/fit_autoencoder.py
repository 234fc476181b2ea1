"""Learn what the data looks like, and the error level that marks a transition as unfamiliar."""

from rl.data.checkpoints import Checkpoints
from rl.data.summaries import CURVES, REFERENCE, TRANSITIONS
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, thinned, write_transitions
from rl.learners.autoencoder import FitAutoencoder
from rl.nets.autoencoder import save_autoencoder
from rl.planning.job import Job
from rl.stages.entry import main

REFERENCE_STEPS, REFERENCE_VALUES = 10_000, 2**21


def run(job: Job, threads: int) -> None:
    batch = read_transitions(job.input("data") / TRANSITIONS)
    model, curve = job.section("autoencoder", FitAutoencoder).fit(
        batch, job.settings["seed"], job.settings["device"], Checkpoints(job.scratch)
    )
    save_autoencoder(job.folder, model)
    held_out = batch.whole_episodes(batch.held_out()) if batch.held_out().any() else batch
    steps = min(REFERENCE_STEPS, REFERENCE_VALUES // batch.observation.shape[1])
    write_transitions(job.folder / REFERENCE, thinned(held_out, steps))
    write_table(job.folder / CURVES, curve)


if __name__ == "__main__":
    main("fit_autoencoder", run)

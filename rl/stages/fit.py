"""Train one learner, and store its family and its curves."""

from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import COLLECTED, CURVES, PROGRESS, SELECTION, SUMMARY, TRAINING, TRANSITIONS
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, write_transitions
from rl.learners.online.base import OnlineLearner
from rl.learners.transfer.selection import SourceLibrary, Transfer
from rl.logs.settings import Offline
from rl.nets.autoencoder import load_autoencoder
from rl.planning.job import Job
from rl.policy.storage import load_family, save_family
from rl.stages.entry import main
from rl.stages.watching import Watcher
from rl.steps.fit import fit, fit_online


def run(job: Job, threads: int) -> None:
    learner, context, sources = job.choice("learner"), job.context(threads), _sources(job)
    if isinstance(learner, OnlineLearner):
        trained, experience = fit_online(
            learner, job.choice("env"), context, sources, Watcher(job, learner)
        )
        experience.saved.save(job.folder / TRAINING)
        write_table(job.folder / PROGRESS, experience.progress)
        write_transitions(job.folder / TRANSITIONS, experience.batch)
        write_record(job.folder / COLLECTED, experience.collected)
    else:
        batch = read_transitions(job.input("data") / TRANSITIONS)
        latent = (
            load_autoencoder(job.input("fit_autoencoder"))
            if "fit_autoencoder" in job.inputs
            else None
        )
        offline, risk = job.section("offline", Offline), job.section("risk", Risk)
        trained = fit(learner, batch, offline, context, latent, sources, risk)
    save_family(job.folder, trained.family)
    write_record(job.folder / SUMMARY, trained.summary)
    for name, table in (CURVES, trained.curves), (SELECTION, trained.selection):
        if table:
            write_table(job.folder / name, table)


def _sources(job: Job) -> SourceLibrary | None:
    if "sources" not in job.settings:
        return None
    labels = job.settings["sources"]
    families = {label: load_family(job.input(f"source {label}")) for label in labels}
    roles = (role for label in labels if (role := f"autoencoder {label}") in job.inputs)
    autoencoders = [load_autoencoder(job.input(role)) for role in roles]
    transfer = job.section("transfer", Transfer)
    return transfer.library(families, autoencoders, job.settings["seed"], job.settings["target"])


if __name__ == "__main__":
    main("fit")

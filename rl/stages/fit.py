"""Run one learner on the whole batch, and store its family with its training curves."""

from dataclasses import replace

from rl.data.checkpoints import Checkpoints
from rl.data.files import write_record
from rl.data.summaries import CURVES, SUMMARY, TRANSITIONS, Fitted
from rl.data.tables import write_table
from rl.data.transitions import read_transitions
from rl.learners.base import Problem, resolved
from rl.learners.support import cautious, fit_support
from rl.nets.autoencoder import load_autoencoder
from rl.nets.features import Features, clock_steps, fit_scaler
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.storage import save_family
from rl.stages.entry import main


def run(job: Job, threads: int) -> None:
    batch, settings = read_transitions(job.input("collect") / TRANSITIONS), job.settings
    if "fit_autoencoder" in job.inputs:
        autoencoder = load_autoencoder(job.input("fit_autoencoder"))
        features = Features(autoencoder.scaler, clock_steps(batch), autoencoder.encoder)
    else:
        features = Features(fit_scaler(batch), clock_steps(batch))
    problem = Problem(
        batch,
        features,
        derive(settings["seed"], "fit"),
        settings["gamma"],
        settings["gamma_c"],
        resolved(settings["device"]),
        Checkpoints(job.scratch),
    )
    support = None
    if batch.task.logged:
        support = fit_support(problem, settings["support"])
        problem = cautious(problem, support, settings["caution"])
    fit = job.choice("learner").fit(problem)
    save_family(job.folder, replace(fit.family, support=support))
    write_table(job.folder / CURVES, fit.curves)
    write_record(job.folder / SUMMARY, Fitted(fit.chosen))


if __name__ == "__main__":
    main("fit", run)

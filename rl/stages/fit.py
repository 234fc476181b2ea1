"""Run one learner, on the whole batch or in the simulator, and store its family and curves."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.files import write_record
from rl.data.summaries import (
    COLLECTED,
    CURVES,
    PROGRESS,
    SUMMARY,
    TRAINING,
    TRANSITIONS,
    Collected,
    Fitted,
)
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, write_transitions
from rl.learners.base import Fit, Learner, Problem, resolved
from rl.learners.coaching import train
from rl.learners.online import OnlineLearner, World
from rl.learners.saved import save_run, saved_run
from rl.learners.selection import choice_points
from rl.learners.support import cautious, fit_support
from rl.nets.autoencoder import load_autoencoder
from rl.nets.features import Features, clock_steps, fit_scaler
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.checks import check_horizon, seed_warnings
from rl.policy.families import ValueFamily
from rl.policy.storage import save_family
from rl.stages.entry import main
from rl.stages.sources import library_of, write_selection
from rl.stages.watching import Watcher


def run(job: Job, threads: int) -> None:
    learner = job.choice("learner")
    online = isinstance(learner, OnlineLearner)
    fit = _in_the_simulator(job, learner) if online else _on_the_batch(job, learner)
    save_family(job.folder, fit.family)
    write_table(job.folder / CURVES, fit.curves)
    write_record(job.folder / SUMMARY, Fitted(fit.chosen))


def _on_the_batch(job: Job, learner: Learner) -> Fit:
    batch, settings = read_transitions(job.input("data") / TRANSITIONS), job.settings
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
    if library := library_of(job):
        counts = choice_points(len(batch))
        errors = [library.errors(batch.take(np.s_[:n]), problem.gamma) for n in counts]
        write_selection(job, library, list(zip(counts, errors, strict=True)))
        source = library.families[library.choice(errors[-1])]
        problem = replace(problem, source=(source, settings["transfer"]["episodes"]))
    support = None
    if batch.task.logged:
        support = fit_support(problem, settings["support"])
        problem = cautious(problem, support, settings["caution"])
    fit = learner.fit(problem)
    assert isinstance(fit.family, ValueFamily)
    return fit._replace(family=replace(fit.family, support=support))


def _in_the_simulator(job: Job, learner: OnlineLearner) -> Fit:
    settings, library = job.settings, library_of(job)
    world = World(
        job.choice("env"),
        derive(settings["seed"], "fit"),
        settings["gamma"],
        settings["gamma_c"],
        resolved(settings["device"]),
        Checkpoints(job.scratch),
        library,
        saved_run(learner).knowledge() if learner.start_from else None,
        Watcher(job, learner),
    )
    with closing(world):
        warnings = seed_warnings(world.judge)
        fit, batch, progress, selections, knowledge = train(learner, world)
    if batch.episodes > 1:  # the end of training may have cut the last one
        check_horizon(batch.take(batch.episode < batch.episodes - 1))
    if library:
        write_selection(job, library, selections)
    save_run(job.folder / TRAINING, learner, batch.task, knowledge)
    write_table(job.folder / PROGRESS, progress)
    write_transitions(job.folder / TRANSITIONS, batch)
    write_record(job.folder / COLLECTED, Collected.of(batch, warnings))
    return fit


if __name__ == "__main__":
    main("fit", run)

"""Train one learner, and store its family and its curves."""

from dataclasses import replace

from rl.data import summaries as names
from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import Fitted
from rl.data.tables import write_table
from rl.data.transitions import write_transitions
from rl.deploy.storage import load_family, save_family
from rl.lab.transfer.learners import transferring
from rl.lab.transfer.selection import SourceLibrary, Transfer
from rl.lab.watching import Watcher
from rl.learners.base import Fit
from rl.learners.fitting import fit_for_run
from rl.models.autoencoder import load_autoencoder
from rl.stages.call import Call, Outputs
from rl.stages.entry import main
from rl.stages.sources import goal_of, source_of


def run(call: Call) -> None:
    learner = call.choice("learner") if "learner" in call.settings else call.incumbent
    assert learner
    if "sources" in call.settings:
        learner = transferring(learner, _library(call))
    source = source_of(call)
    has_batch = source.transitions is not None
    goal = goal_of(call, source.task if has_batch else None)
    if call.watch:
        goal = replace(goal, watcher=Watcher(call.watch))

    fit = fit_for_run(learner, source, goal, call.section("risk", Risk))
    _store(fit, call.out)
    if not has_batch:
        batch, collected = source.experience(fit.family, goal)
        call.out.put(names.TRANSITIONS, batch, write_transitions)
        call.out.put(names.COLLECTED, collected, write_record)


def _store(fit: Fit, out: Outputs) -> None:
    out.put(names.FAMILY, fit.family, save_family)
    out.put(names.SUMMARY, Fitted(dict(fit.chosen), fit.unread), write_record)
    for name, table in {names.CURVES: fit.curves, **fit.tables}.items():
        if table:
            out.put(name, dict(table), write_table)
    if fit.saved:
        out.put(names.TRAINING, fit.saved, lambda folder, saved: saved.save(folder))


def _library(call: Call) -> SourceLibrary:
    """What was learned on the sources of transfer."""
    labels = call.settings["sources"]
    families = {k: call.input(f"source {k}").get(names.FAMILY, load_family) for k in labels}
    fitted = (each for label in labels for each in call.inputs.get(f"autoencoder {label}", []))
    autoencoders = [each.get(names.AUTOENCODER, load_autoencoder) for each in fitted]
    transfer = call.section("transfer", Transfer)
    return transfer.library(families, autoencoders, call.settings["seed"], call.settings["target"])


if __name__ == "__main__":
    main("fit")

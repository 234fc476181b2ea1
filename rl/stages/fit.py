"""Train one learner, and store its family and its curves."""

from rl.data import summaries as names
from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, write_transitions
from rl.learners.online.base import OnlineLearner
from rl.learners.transfer.selection import SourceLibrary, Transfer
from rl.logs.settings import Offline
from rl.nets.autoencoder import load_autoencoder
from rl.nets.tabular.models import load_models
from rl.policy.storage import load_family, save_family
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import named_budgets
from rl.stages.watching import Watcher
from rl.steps.fit import fit, fit_online


def run(call: Call) -> None:
    learner, sources, out = call.choice("learner"), _sources(call), call.out
    if isinstance(learner, OnlineLearner):
        watcher = Watcher(call.watch, learner)
        steering = call.section("risk", Risk), named_budgets(call)
        trained, experience = fit_online(
            learner, call.choice("env"), call.context, sources, watcher, *steering
        )
        out.put(names.TRAINING, experience.saved, lambda folder, saved: saved.save(folder))
        out.put(names.PROGRESS, experience.progress, write_table)
        out.put(names.TRANSITIONS, experience.batch, write_transitions)
        out.put(names.COLLECTED, experience.collected, write_record)
    else:
        data, encoders = call.input("data"), call.inputs.get("fit_autoencoder", [])
        batch = data.get(names.TRANSITIONS, read_transitions)
        latent = encoders[0].get(names.AUTOENCODER, load_autoencoder) if encoders else None
        models = data.get(names.MODELS, load_models) if names.MODELS in data else None
        offline, risk = call.section("offline", Offline), call.section("risk", Risk)
        trained = fit(learner, batch, offline, call.context, latent, sources, risk, models)
    out.put(names.FAMILY, trained.family, save_family)
    out.put(names.SUMMARY, trained.summary, write_record)
    for name, table in (names.CURVES, trained.curves), (names.SELECTION, trained.selection):
        if table:
            out.put(name, table, write_table)


def _sources(call: Call) -> SourceLibrary | None:
    if not (labels := call.settings.get("sources")):
        return None
    families = {k: call.input(f"source {k}").get(names.FAMILY, load_family) for k in labels}
    fitted = (each for label in labels for each in call.inputs.get(f"autoencoder {label}", []))
    autoencoders = [each.get(names.AUTOENCODER, load_autoencoder) for each in fitted]
    transfer = call.section("transfer", Transfer)
    return transfer.library(families, autoencoders, call.settings["seed"], call.settings["target"])


if __name__ == "__main__":
    main("fit")

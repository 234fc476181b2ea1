"""Train one learner, and store its family and its curves."""

from rl.data import summaries as names
from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import Fitted
from rl.data.tables import write_table
from rl.data.transitions import read_transitions, write_transitions
from rl.deploy.storage import load_family, save_family
from rl.evidence.logs import LogEvidence
from rl.evidence.one_step.models import for_the_dial
from rl.families.base import Family
from rl.lab.transfer.selection import SourceLibrary, Transfer
from rl.lab.watching import Watcher
from rl.learners.base import Fit
from rl.learners.online.base import OnlineLearner
from rl.learners.rule.settings import RuleLearner
from rl.logs.settings import Offline
from rl.models.autoencoder import load_autoencoder
from rl.models.tabular.models import load_models
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import evidence_of, named_budgets, tuned_rule
from rl.steps.challenge import challenge
from rl.steps.fit import Trained, fit, fit_online
from rl.steps.tune import tune, tune_on_logs


def run(call: Call) -> None:
    if "challenger" in call.settings:
        return _challenge(call)
    learner, sources, out = call.choice("learner"), _sources(call), call.out
    if isinstance(learner, RuleLearner):
        trained = Trained.of(Fit(_tuned(call)), {})
    elif isinstance(learner, OnlineLearner):
        watcher = Watcher(call.watch, learner)
        steering = call.section("risk", Risk), named_budgets(call), tuned_rule(call)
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
        if models and risk.limit is None:
            models = for_the_dial(models, batch, call.settings.get("beside_a_rule", False))
        trained = fit(learner, batch, offline, call.context, latent, sources, risk, models)
    out.put(names.FAMILY, trained.family, save_family)
    out.put(names.SUMMARY, trained.summary, write_record)
    for name, table in (names.CURVES, trained.curves), (names.SELECTION, trained.selection):
        if table:
            out.put(name, table, write_table)


def _tuned(call: Call) -> Family:
    risk = call.section("risk", Risk)
    if "env" not in call.settings:
        task = call.input("data").get(names.TRANSITIONS, read_transitions).task.under(risk)
        evidence = evidence_of(call, task)
        assert isinstance(evidence, LogEvidence)
        return tune_on_logs(call.rule, evidence, named_budgets(call, task))
    given = call.context, risk, named_budgets(call), call.settings.get("alone", True)
    family, batch, collected = tune(call.rule, call.choice("env"), *given)
    call.out.put(names.TRANSITIONS, batch, write_transitions)
    call.out.put(names.COLLECTED, collected, write_record)
    return family


def _challenge(call: Call) -> None:
    name, favourite = (
        call.settings["challenger"],
        call.input("favourite").get(names.FAMILY, load_family),
    )
    given = call.choice("env"), call.context, call.section("risk", Risk), named_budgets(call)
    family, collected = challenge(favourite, name, call.choice("explorer"), *given)
    call.out.put(names.SUMMARY, Fitted({"learner": name if family else None}), write_record)
    call.out.put(names.COLLECTED, collected, write_record)
    if family:
        call.out.put(names.FAMILY, family, save_family)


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

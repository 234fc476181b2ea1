"""The sources, goals and families that stages make of their settings and inputs."""

from dataclasses import replace
from functools import cache, partial

from rl.data.checkpoints import Checkpoints
from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.summaries import (
    AUTOENCODER,
    COLLECTED,
    FAMILY,
    LOGGED_SETS,
    MODELS,
    TRANSITIONS,
    Collected,
)
from rl.data.task import Task
from rl.data.transitions import read_transitions
from rl.deploy.storage import load_family
from rl.evidence.calibration.budgets import listed_budgets
from rl.evidence.log_kinds import log_evidence
from rl.evidence.one_step.models import for_the_dial
from rl.families.base import Family
from rl.families.user_code import with_code
from rl.learners.exploration.collecting import MODELS_EXPLORER, collect
from rl.learners.exploration.rounds import Collect
from rl.learners.goal import Goal
from rl.learners.pacing import Pacer
from rl.learners.source import Source
from rl.logs.settings import Offline
from rl.logs.splitting import Splits
from rl.models.autoencoder import load_autoencoder
from rl.models.tabular.models import load_models
from rl.planning.stage_settings import INCUMBENT
from rl.stages.call import Call, Outputs


def source_of(call: Call) -> Source:
    """The stage's simulator or, where an earlier stage has collected, that batch."""
    offline = call.section("offline", Offline)
    explore = partial(collect, Collect(), MODELS_EXPLORER)
    if "collect" in call.settings:
        explorer = call.choice("explorer") if call.settings["explorer"] else None
        explore = partial(collect, call.section("collect", Collect), explorer)
    if "data" not in call.inputs:
        return Source(call.choice("env"), explore=explore, offline=offline)

    data = call.input("data")
    batch = data.get(TRANSITIONS, read_transitions)
    source = Source(transitions=batch, explore=explore, offline=offline)
    risk = call.section("risk", Risk)
    if "fit_autoencoder" in call.inputs:
        autoencoder = call.input("fit_autoencoder").get(AUTOENCODER, load_autoencoder)
        source = replace(source, autoencoder=autoencoder)
    if MODELS in data and "learner" in call.settings:
        models = data.get(MODELS, load_models)
        if risk.limit is None:
            models = for_the_dial(models, batch, call.settings.get("beside_an_incumbent", False))
        source = replace(source, models=models)
    if all(name in data for name in LOGGED_SETS):
        task = batch.task.under(risk)
        evidence = cache(lambda: log_evidence(task, splits_of(call), call.context, offline))
        source = replace(source, estimate=lambda family: evidence().rough_means(family))
    return source


def goal_of(call: Call, task: Task | None = None) -> Goal:
    """What the stage's learner is asked for. `task` is needed where it has no simulator."""
    context = call.context
    if cuts := call.settings.get("cuts", ()):  # a checkpoint does not hold where a loop will end
        context = replace(context, checkpoints=Checkpoints())
    return Goal(
        **vars(context),
        pacer=call.pacer or Pacer(cuts),
        budgets=named_budgets(call, task),
        incumbent=tuned_incumbent(call),
        incumbent_worst=_worst_in_tuning(call),
        share=call.settings.get("share", 1.0),
    )


def named_budgets(call: Call, task: Task | None = None) -> list[Costs]:
    """The budgets that steer this stage, if the user named any and it is given them."""
    given = call.settings.get("budgets")
    if not given:
        return []
    return listed_budgets(given, task.costs if task else getattr(call.choice("env"), "costs", ()))


def family_in(call: Call, made: Outputs) -> Family:
    """The family that a fit stored, with any code of the user's that it runs."""
    return with_users_code(call, made.get(FAMILY, load_family))


def tuned_incumbent(call: Call) -> Family | None:
    """The family of what the user runs today, if the stage is given one."""
    return family_in(call, call.input(INCUMBENT)) if INCUMBENT in call.inputs else None


def _worst_in_tuning(call: Call) -> Costs:
    if INCUMBENT not in call.inputs or COLLECTED not in call.input(INCUMBENT):
        return Goal.incumbent_worst
    return call.input(INCUMBENT).record(COLLECTED, Collected).worst_cost


def splits_of(call: Call) -> Splits:
    """The logs, as the stage `collect` split them."""
    data = call.input("data")
    training, held_out = (data.get(name, read_transitions) for name in LOGGED_SETS)
    models = data.get(MODELS, load_models) if MODELS in data else None
    return Splits(training, held_out, models)


def with_users_code(call: Call, family: Family) -> Family:
    """The family, with any code of the user's that it runs."""
    return with_code(family, call.incumbent.load()) if call.incumbent else family

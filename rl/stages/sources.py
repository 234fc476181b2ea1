"""The evidence, the policy and the budgets that the stages after `fit` work with."""

from typing import cast

from rl.data.costs import Costs
from rl.data.summaries import CERTIFIED, FAMILY, LOGGED_SETS, MODELS, POLICY
from rl.data.task import Task
from rl.data.transitions import read_transitions
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.deploy.storage import load_family, read_policy
from rl.evidence.base import Evidence
from rl.evidence.calibration.budgets import budgets_for, listed_budgets
from rl.evidence.kinds import evidence_for
from rl.evidence.simulator.episodes import Evaluate
from rl.families.base import Family
from rl.families.rules.family import RuleFamily
from rl.families.user_code import with_code
from rl.logs.settings import Offline
from rl.logs.splitting import Splits
from rl.models.tabular.models import load_models
from rl.stages.call import Call, Outputs


def evidence_of(call: Call, task: Task) -> Evidence:
    if "env" in call.settings:
        source = call.choice("env")
    else:
        data = call.input("data")
        training, held_out = (data.get(name, read_transitions) for name in LOGGED_SETS)
        source = Splits(
            training, held_out, data.get(MODELS, load_models) if MODELS in data else None
        )
    offline = call.section("offline", Offline)
    return evidence_for(task, source, call.context, offline, call.section("evaluate", Evaluate))


def named_budgets(call: Call, task: Task | None = None) -> list[Costs]:
    """The budgets that steer this stage, if the user named any and it is given them."""
    given = call.settings.get("budgets")
    if not given:
        return []
    return listed_budgets(given, task.costs if task else getattr(call.choice("env"), "costs", ()))


def family_in(call: Call, made: Outputs) -> Family:
    return with_code(made.get(FAMILY, load_family), call.rule.load())


def tuned_rule(call: Call) -> RuleFamily | None:
    tuned = call.inputs.get("rule")
    return cast(RuleFamily, family_in(call, *tuned)) if tuned else None


def policy_and_budgets(call: Call) -> tuple[Policy, list[Costs]]:
    policy = call.input("calibrate").get(POLICY, read_policy).with_rule(call.rule.load())
    peers = [each.record(CERTIFIED, Certificate) for each in call.inputs["peers"]]
    return policy, budgets_for(call.settings["budgets"], peers, policy.family.task)

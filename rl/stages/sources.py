"""The evidence, the policy and the budgets that the stages after `fit` work with."""

from rl.calibration.budgets import budgets_for, listed_budgets
from rl.data.costs import Costs
from rl.data.summaries import CERTIFIED, LOGGED_SETS, MODELS, POLICY
from rl.data.task import Task
from rl.data.transitions import read_transitions
from rl.evidence.base import Evidence
from rl.evidence.kinds import evidence_for
from rl.evidence.simulator.episodes import Evaluate
from rl.logs.settings import Offline
from rl.logs.splitting import Splits
from rl.nets.tabular.models import load_models
from rl.policy.dial import Certificate
from rl.policy.policy import Policy
from rl.policy.storage import read_policy
from rl.stages.call import Call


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


def named_budgets(call: Call) -> list[Costs]:
    """The budgets that steer this stage, if the user named any and it is given them."""
    given = call.settings.get("budgets")
    return listed_budgets(given, getattr(call.choice("env"), "costs", ())) if given else []


def policy_and_budgets(call: Call) -> tuple[Policy, list[Costs]]:
    policy = call.input("calibrate").get(POLICY, read_policy)
    peers = [each.record(CERTIFIED, Certificate) for each in call.inputs["peers"]]
    return policy, budgets_for(call.settings["budgets"], peers, policy.family.task)

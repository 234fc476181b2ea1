"""The evidence and the policy that the stages after `fit` work with.

They stand apart from sources.py, so that a change to calibration reruns no fit.
"""

from dataclasses import replace

from rl.data.costs import Costs
from rl.data.summaries import (
    AUTOENCODER,
    CERTIFIED,
    POLICY,
)
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.deploy.policy import Policy
from rl.deploy.storage import read_policy
from rl.evidence.base import Evidence
from rl.evidence.calibration.budgets import budgets_for
from rl.evidence.kinds import evidence_for
from rl.evidence.simulator.episodes import Evaluate, LastRound
from rl.logs.settings import Offline
from rl.models.autoencoder import Autoencoder, load_autoencoder
from rl.stages.call import Call
from rl.stages.sources import splits_of, with_users_code


def evidence_of(call: Call, task: Task, last_round: LastRound | None = None) -> Evidence:
    """What the stage's source can show of policies for this task."""
    source = call.choice("env") if "env" in call.settings else splits_of(call)
    offline = call.section("offline", Offline)
    evaluate = call.section("evaluate", Evaluate)
    return evidence_for(task, source, call.context, offline, evaluate, last_round)


def autoencoder_of(call: Call) -> Autoencoder | None:
    """The run's autoencoder, if the stage is given one."""
    if "fit_autoencoder" not in call.inputs:
        return None
    return call.input("fit_autoencoder").get(AUTOENCODER, load_autoencoder)


def policy_and_budgets(call: Call) -> tuple[Policy, list[Costs]]:
    """The calibrated policy, and the budgets at which to show it."""
    policy = call.input("calibrate").get(POLICY, read_policy)
    policy = replace(policy, family=with_users_code(call, policy.family))
    peers = [each.record(CERTIFIED, Certificate) for each in call.inputs["peers"]]
    return policy, budgets_for(call.settings["budgets"], peers, policy.family.task)

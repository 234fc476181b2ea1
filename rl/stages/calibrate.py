"""Certify a dial for the fitted family, and store the policy."""

from rl.data.files import write_record
from rl.data.summaries import (
    CERTIFIED,
    COLLECTED,
    POLICY,
    REFERENCE,
    SUMMARY,
    Collected,
    Fitted,
)
from rl.data.transitions import write_transitions
from rl.deploy.storage import save_policy
from rl.evidence.calibration.certificate import Calibrate, calibrate
from rl.families.base import Family
from rl.families.controllers import joined
from rl.families.pool import PooledFamily
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import evidence_of, family_in, named_budgets, tuned_rule


def run(call: Call) -> None:
    family = _pooled(call, joined([family_in(call, each) for each in call.inputs["fit"]]))
    evidence, data = evidence_of(call, family.task), call.input("data").record(COLLECTED, Collected)
    settings, brief = call.section("calibrate", Calibrate), call.settings.get("brief", False)
    policy, summary = calibrate(family, evidence, settings, data, brief, named_budgets(call))
    if (reference := evidence.reference_rows()) is not None:
        call.out.put(REFERENCE, reference, write_transitions)
    call.out.put(POLICY, policy, save_policy)
    call.out.put(CERTIFIED, policy.certificate, write_record)
    call.out.put(SUMMARY, summary, write_record)


def _pooled(call: Call, family: Family) -> Family:
    """The family, with any challenger that was not dropped, and any rule that may play."""
    others: dict[str, Family] = {}
    for each in call.inputs.get("challenger", ()):
        if name := each.record(SUMMARY, Fitted).chosen["learner"]:
            others[name] = family_in(call, each)
    if rule := tuned_rule(call):
        others["rule"] = rule
    return PooledFamily.of({call.settings["favourite"]: family} | others) if others else family


if __name__ == "__main__":
    main("calibrate")

"""Certify a dial for the fitted family, and store the policy."""

from rl.calibration.certificate import Calibrate, calibrate
from rl.data.files import write_record
from rl.data.summaries import CERTIFIED, COLLECTED, FAMILY, POLICY, REFERENCE, SUMMARY, Collected
from rl.data.transitions import reference_from, write_transitions
from rl.evidence.logs import LogEvidence
from rl.policy.families.controllers import joined
from rl.policy.storage import load_family, save_policy
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import evidence_of, named_budgets


def run(call: Call) -> None:
    family = joined([each.get(FAMILY, load_family) for each in call.inputs["fit"]])
    evidence, data = evidence_of(call, family.task), call.input("data").record(COLLECTED, Collected)
    settings, brief = call.section("calibrate", Calibrate), call.settings.get("brief", False)
    policy, summary = calibrate(family, evidence, settings, data, brief, named_budgets(call))
    if isinstance(evidence, LogEvidence) and family.task.one_step:
        call.out.put(REFERENCE, reference_from(evidence.splits.held_out), write_transitions)
    call.out.put(POLICY, policy, save_policy)
    call.out.put(CERTIFIED, policy.certificate, write_record)
    call.out.put(SUMMARY, summary, write_record)


if __name__ == "__main__":
    main("calibrate")

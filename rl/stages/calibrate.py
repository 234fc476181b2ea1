"""Certify a dial for the fitted family, and store the policy."""

from rl.data.files import write_arrays, write_record
from rl.data.summaries import (
    BOUNDED,
    CERTIFIED,
    COLLECTED,
    POLICY,
    REFERENCE,
    SUMMARY,
    Collected,
)
from rl.data.transitions import write_transitions
from rl.deploy.storage import save_policy
from rl.evidence.calibration.certificate import Calibrate, calibrate, with_free_settings
from rl.evidence.simulator.episodes import LastRound
from rl.families.base import Family
from rl.families.controllers import joined
from rl.families.pool import PooledFamily
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.measuring import autoencoder_of, evidence_of
from rl.stages.sources import family_in, named_budgets


def run(call: Call) -> None:
    family = _pooled(call, joined([family_in(call, each) for each in call.inputs["fit"]]))
    last_round = LastRound(autoencoder_of(call))
    evidence = evidence_of(call, family.task, last_round)
    family = with_free_settings(family, evidence)
    data = call.input("data").record(COLLECTED, Collected)
    settings, brief = call.section("calibrate", Calibrate), call.settings.get("brief", False)
    policy, summary = calibrate(family, evidence, settings, data, brief, named_budgets(call))
    if (reference := evidence.reference_rows()) is not None:
        call.out.put(REFERENCE, reference, write_transitions)
    if last_round.arrays:
        call.out.put(BOUNDED, last_round.arrays, write_arrays)
    call.out.put(POLICY, policy, save_policy)
    call.out.put(CERTIFIED, policy.certificate, write_record)
    call.out.put(SUMMARY, summary, write_record)


def _pooled(call: Call, family: Family) -> Family:
    """The family, with those of any other candidates. Each is the input of its own name."""
    if "pool" not in call.settings:
        return family
    first, *others = call.settings["pool"]
    members = {name: family_in(call, call.input(name)) for name in others}
    tuned = members.get(call.incumbent.name) if call.incumbent else None
    if tuned and tuned.kind == family.kind:
        return family  # the learner has left the incumbent as it was tuned
    return PooledFamily.of({first: family} | members)


if __name__ == "__main__":
    main("calibrate")

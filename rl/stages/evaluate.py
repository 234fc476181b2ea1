"""Measure what each budget buys, and store the totals."""

from dataclasses import replace

from rl.data.files import read_arrays, write_arrays, write_record
from rl.data.summaries import BOUNDED, EPISODES, LABELS, STATES, SUMMARY
from rl.data.tables import write_table
from rl.evidence.simulator.episodes import Evaluate, LastRound
from rl.lab.probing.recording import record
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.measuring import autoencoder_of, evidence_of, policy_and_budgets
from rl.stages.sources import tuned_incumbent


def run(call: Call) -> None:
    policy, budgets = policy_and_budgets(call)
    if autoencoder := autoencoder_of(call):
        policy = replace(policy, autoencoder=autoencoder)
    calibrated = call.input("calibrate")
    arrays = calibrated.get(BOUNDED, read_arrays) if BOUNDED in calibrated else {}
    evidence = evidence_of(call, policy.family.task, LastRound(arrays=arrays))
    totals, summary = evidence.evaluate(policy, budgets, tuned_incumbent(call))
    if (settings := call.section("evaluate", Evaluate)).label:
        recording, summary = record(policy, call.choice("env"), settings, summary, call.context)
        if recording:
            labels = {name: getattr(recording, name) for name in ("episode", "step", "label")}
            call.out.put(LABELS, labels, write_table)
            call.out.put(STATES, recording.states, write_arrays)
    call.out.put(EPISODES, totals, write_table)
    call.out.put(SUMMARY, summary, write_record)


if __name__ == "__main__":
    main("evaluate")

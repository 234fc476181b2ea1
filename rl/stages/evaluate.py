"""Measure what each budget buys, and store the totals."""

from dataclasses import replace

from rl.data.files import write_arrays, write_record
from rl.data.summaries import AUTOENCODER, EPISODES, LABELS, STATES, SUMMARY
from rl.data.tables import write_table
from rl.evidence.simulator.episodes import Evaluate
from rl.lab.probing.recording import record
from rl.models.autoencoder import load_autoencoder
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.measuring import evidence_of, policy_and_budgets
from rl.stages.sources import tuned_incumbent


def run(call: Call) -> None:
    policy, budgets = policy_and_budgets(call)
    for each in call.inputs.get("fit_autoencoder", []):
        policy = replace(policy, autoencoder=each.get(AUTOENCODER, load_autoencoder))
    totals, summary = evidence_of(call, policy.family.task).evaluate(
        policy, budgets, tuned_incumbent(call)
    )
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

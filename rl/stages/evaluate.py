"""Measure what each budget buys, and store the totals."""

from dataclasses import replace

from rl.data.files import write_arrays, write_record
from rl.data.summaries import EPISODES, LABELS, LOGGED_SETS, POLICY, STATES, SUMMARY
from rl.data.tables import write_table
from rl.data.transitions import read_transitions
from rl.evaluation.episodes import Evaluate
from rl.logs.settings import Offline
from rl.nets.autoencoder import load_autoencoder
from rl.planning.job import Job
from rl.policy.storage import read_policy
from rl.stages.budgets import budgets_of
from rl.stages.entry import main
from rl.steps.evaluate import evaluate
from rl.steps.evaluate_on_logs import evaluate_on_logs
from rl.steps.record import record


def run(job: Job, threads: int) -> None:
    policy = read_policy(job.input("calibrate") / POLICY)
    budgets = budgets_of(job, policy.family.task)
    if "fit_autoencoder" in job.inputs:
        policy = replace(policy, autoencoder=load_autoencoder(job.input("fit_autoencoder")))
    context = job.context(threads)
    if "env" not in job.settings:
        splits = [read_transitions(job.input("data") / name) for name in LOGGED_SETS]
        offline = job.section("offline", Offline)
        totals, summary = evaluate_on_logs(policy, splits[-1], splits, budgets, offline, context)
    else:
        env, settings = job.choice("env"), job.section("evaluate", Evaluate)
        totals, summary = evaluate(policy, env, budgets, settings.episodes, context)
        recording, summary = record(policy, env, settings, summary, context)
        if recording:
            write_table(
                job.folder / LABELS,
                {name: getattr(recording, name) for name in ("episode", "step", "label")},
            )
            write_arrays(job.folder / STATES, recording.states)
    write_table(job.folder / EPISODES, totals)
    write_record(job.folder / SUMMARY, summary)


if __name__ == "__main__":
    main("evaluate")

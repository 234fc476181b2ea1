"""Draw a policy's behaviour at each budget, its values, and the data that it learned from."""

from rl.data.files import write_record
from rl.data.summaries import POLICY, PROGRESS, SUMMARY, TRANSITIONS
from rl.data.transitions import read_transitions
from rl.planning.job import Job
from rl.policy.storage import read_policy
from rl.reporting.behaviour.exhibits import render
from rl.stages.budgets import budgets_of
from rl.stages.entry import main


def run(job: Job, threads: int) -> None:
    policy = read_policy(job.input("calibrate") / POLICY)
    rendered = render(
        job.folder,
        policy,
        job.choice("env"),
        read_transitions(job.input("data") / TRANSITIONS),
        budgets_of(job, policy.family.task),
        job.settings["render"]["episodes"],
        job.settings["seed"],
        online=(job.input("data") / PROGRESS).exists(),
    )
    write_record(job.folder / SUMMARY, rendered)


if __name__ == "__main__":
    main("render")

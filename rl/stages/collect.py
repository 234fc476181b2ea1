"""Explore a simulator, or read logs, and store the transitions."""

from rl.data.files import write_record
from rl.data.summaries import COLLECTED, LOGGED_SETS, TRANSITIONS
from rl.data.transitions import write_transitions
from rl.envs.base import LogSource
from rl.learners.exploration.rounds import Collect
from rl.planning.job import Job
from rl.stages.entry import main
from rl.steps.collect import collect, split_logs


def run(job: Job, threads: int) -> None:
    env, context = job.choice("env"), job.context(threads)
    if isinstance(env, LogSource):
        splits, summary = split_logs(env.read(), job.settings["held_out"], context)
        for name, batch in zip(LOGGED_SETS, splits, strict=True):
            write_transitions(job.folder / name, batch)
    else:
        explorer = job.choice("explorer") if job.settings["explorer"] else None
        batch, summary = collect(env, job.section("collect", Collect), explorer, context)
        write_transitions(job.folder / TRANSITIONS, batch)
    write_record(job.folder / COLLECTED, summary)


if __name__ == "__main__":
    main("collect")

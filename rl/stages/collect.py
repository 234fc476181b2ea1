"""Explore a simulator in rounds, or read logs, and store the transitions."""

import logging
from contextlib import closing
from dataclasses import replace

from rl.data.files import write_record
from rl.data.summaries import COLLECTED, LOGGED_SETS, TRANSITIONS, Collected
from rl.data.transitions import concatenate, read_transitions, write_transitions
from rl.envs.base import Archive, Environment
from rl.learners.exploration import Collect, explore
from rl.logs.overview import coverage_warnings
from rl.logs.splitting import split
from rl.ops.seeds import stream
from rl.planning.job import Job
from rl.policy.checks import check_horizon, check_max_cost, check_size, seed_warnings
from rl.policy.runner import Runner
from rl.stages.entry import main

log = logging.getLogger("rl")


def run(job: Job, threads: int) -> None:
    env = job.choice("env")
    summary = _read(job, env) if isinstance(env, Archive) else _explore(job, env, threads)
    write_record(job.folder / COLLECTED, summary)


def _read(job: Job, env: Archive) -> Collected:
    batch, notes = env.read()
    for note in notes:
        log.info("%s", note)
    sets = split(batch, job.settings["held_out"], stream(job.settings["seed"], "split"))
    summaries, warnings = [], coverage_warnings(batch)
    for name, episodes in zip(LOGGED_SETS, sets, strict=True):
        write_transitions(job.folder / name, episodes)
        summaries.append(Collected.of(episodes, warnings))
    return replace(summaries[0], returns=Collected.of(batch, ()).returns)


def _explore(job: Job, env: Environment, threads: int) -> Collected:
    settings = job.section("collect", Collect)
    explorer = job.choice("explorer") if job.settings["explorer"] else None
    with closing(env.open()) as simulator:
        warnings = seed_warnings(simulator)

    rounds = [read_transitions(path) for path in sorted(job.scratch.glob("round*.parquet"))]
    if rounds:
        log.info("resuming after round %d", len(rounds))
    with Runner(env, threads) as runner:
        for batch in explore(settings, explorer, runner, job.settings["seed"], rounds):
            check_size(batch, settings.episodes)
            check_max_cost(batch.task.max_cost, batch.totals(batch.cost))
            rounds.append(batch)
            write_transitions(job.scratch / f"round{len(rounds):04}.parquet", batch)
    batch = concatenate(rounds)
    rounds.clear()
    check_horizon(batch)
    write_transitions(job.folder / TRANSITIONS, batch)
    return Collected.of(batch, warnings)


if __name__ == "__main__":
    main("collect", run)

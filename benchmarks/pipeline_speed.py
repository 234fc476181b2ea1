"""Timings of whole commands, each in a process and an empty folder of its own."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.growth import measured
from benchmarks.loggers import Clerk, logged, write_csv
from benchmarks.running import BRL_RUN
from benchmarks.size import sized
from benchmarks.timing import Row, seconds
from rl.envs.tasks.slot_filling import SlotFilling
from rl.planning.planner import plan_jobs

STAGE = (sys.executable, "-m")


def _timed(*command: str, folder: str | None = None, repeats: int = 1) -> float:
    with TemporaryDirectory() as empty:
        options = {"cwd": folder or empty, "check": True, "capture_output": True}
        return seconds(lambda: subprocess.run(command, **options), repeats)  # type: ignore[call-overload]


def workers() -> Iterator[Row]:
    collect = *STAGE, "rl.stages.collect", "env=two_way", "collect.episodes=1000"
    one, two = (_timed(*collect, f"workers={count}") for count in (1, 2))
    yield Row("`two_way` collection of 1,000 episodes, 2 workers against 1", two, one, "≥ 1.7×")


def snakemake() -> Iterator[Row]:
    together = _timed(*STAGE, "rl.stages.analyze")
    for cores in 2, 1:
        work = f"the default run through Snakemake with `--cores {cores}`, against one process"
        yield Row(work, _timed(*BRL_RUN, f"--cores={cores}"), together, "≤ 1.3×", faster=False)


def dry_run() -> Iterator[Row]:
    sweep = "seed=range(91)"
    jobs = len(plan_jobs([sweep]).jobs)
    with TemporaryDirectory() as folder:
        _timed(*BRL_RUN, "experiment=smoke", folder=folder)
        idle = _timed(*BRL_RUN, "experiment=smoke", folder=folder, repeats=3)
        listed = _timed(*BRL_RUN, "--dry-run", sweep, folder=folder, repeats=3)
    work = f"a dry run of {jobs:,} jobs, against a run with nothing to do"
    yield Row(work, listed, idle, "≤ 4×", faster=False)


def loading() -> Iterator[str]:
    yield "\n| rows of CSV | ours | pandas | ratio | our memory | pandas's | ratio |"
    yield "| --- | --- | --- | --- | --- | --- | --- |"
    with TemporaryDirectory() as folder:
        for episodes in sized([40_000, 160_000, 640_000], [100]):
            path, batch = Path(folder) / "logs.csv", logged(SlotFilling(), Clerk, episodes, 0)
            write_csv(path, SlotFilling(), batch)
            setup = "import pandas, rl.logs.formats.tables; from rl.logs.source import Logs"
            (ours, our_bytes), (theirs, their_bytes) = (
                min(measured(setup, read, path) for _ in range(2))
                for read in ("Logs(path).read()", "pandas.read_csv(path)")
            )
            yield (
                f"| {len(batch):,} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f}× "
                f"| {our_bytes / 1e6:,.0f} MB | {their_bytes / 1e6:,.0f} MB "
                f"| {our_bytes / their_bytes:.2f}× |"
            )

"""Learn, calibrate and evaluate policies, and write a report."""

import argparse
import sys
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from rl.commands.options import add_running
from rl.errors import InputError
from rl.planning.job import ALL_STAGES, JobGraph
from rl.planning.launching import Launcher

if TYPE_CHECKING:  # they are slow to import, which `brl --help` should not wait for
    from rl.planning.config.runs import Run
    from rl.planning.planner import Planner

EXAMPLES = """
  brl run experiment=smoke
  brl run env=slot_filling learner=bftq,ftq seed=0,1,2
  brl run env=gym env.id=my_env.py:MyEnv budgets=[0,0.5,1] name=mine
  brl run env=logs env.path=decisions.csv learner=mftq
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_running(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="list the jobs, and run none")
    parser.add_argument(
        "-R",
        "--rerun",
        choices=ALL_STAGES,
        metavar="STAGE",
        help="run a stage again, and those after it",
    )


def main(arguments: argparse.Namespace, given: Mapping[str, Any] = {}) -> int:
    """`given` holds settings that the typed ones may replace."""
    began = monotonic()
    from rl.planning.config.expanding import expand
    from rl.planning.planner import Planner

    launcher = Launcher(arguments.cores, arguments.profile)
    runs = expand(arguments.overrides, arguments.config_dir, given)
    planner = Planner()
    if any(run.is_timed for run in runs):
        return _run_in_time(runs, planner, arguments, launcher, began)
    return _run(planner.plan(planner.lay_out(runs)), arguments, launcher)


def _run_in_time(
    runs: list["Run"],
    planner: "Planner",
    arguments: argparse.Namespace,
    launcher: Launcher,
    began: float,
) -> int:
    """Runs that the clock has to size go on in this process, with its instances and workers."""
    from rl.api.timed_jobs import is_sized, sized_runs, with_cores
    from rl.envs.reuse import reusing
    from rl.rollouts.executors import keeping_workers

    runs = [with_cores(run, arguments.cores, arguments.config_dir) for run in runs]
    reads_clock = not all(is_sized(run, planner) for run in runs)
    if reads_clock and (arguments.dry_run or arguments.profile):
        raise InputError(
            "max_minutes sizes a run while it goes on this machine, so --dry-run and --profile "
            "cannot know its jobs. Run it once without them, or use max_steps."
        )
    with reusing(), keeping_workers():
        runs = sized_runs(runs, planner, arguments.config_dir, began)
        graph = planner.plan(planner.lay_out(runs))
        if reads_clock:
            return _run(replace(graph, outlook="", is_brief=True), arguments, launcher)
    return _run(graph, arguments, launcher)


def _run(graph: JobGraph, arguments: argparse.Namespace, launcher: Launcher) -> int:
    if plain := not (arguments.dry_run or arguments.rerun):
        print(_outlook(graph), file=sys.stderr, flush=True)
    if graph.outlook:
        print(graph.outlook, file=sys.stderr, flush=True)
    if plain and graph.is_done:
        status = 0
    elif plain and graph.is_brief and not arguments.profile:
        from rl.stages.entry import run_in_turn

        status = run_in_turn(graph)
    else:
        status = launcher.run(graph, arguments.dry_run, arguments.rerun)
    if status == 0 and not arguments.dry_run:
        from rl.commands.summary import summary_text

        print(summary_text(graph.analysis.folder))
    return status


def _outlook(graph: JobGraph) -> str:
    if graph.is_done:
        return "Nothing to be done: these results are up to date."
    cached = sum(job.marker.exists() for job in graph.jobs.values())
    return f"Running {len(graph.jobs) - cached} jobs; {cached} more are cached."

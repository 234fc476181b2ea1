"""Learn, calibrate and evaluate policies, and write a report."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from rl.commands.options import add_running
from rl.planning.job import ALL_STAGES, JobGraph
from rl.planning.launching import Launcher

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
    from rl.planning.planner import plan_jobs

    launcher = Launcher(arguments.cores, arguments.profile)
    graph = plan_jobs(arguments.overrides, arguments.config_dir, given=given)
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

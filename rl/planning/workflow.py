"""What the Snakefile needs in Python: its jobs, and what to do as a run starts and fails."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from filelock import FileLock, Timeout

from rl.data.files import write_text
from rl.errors import InputError
from rl.planning.job import JobGraph
from rl.planning.locations import CACHE, INSTALLED, PIPELINE, RUN_LOCK

# A cluster's nodes read the Snakefile again. They must not plan again, from text that a shell has
# mangled or from files that have since changed.
CURRENT_GRAPH = CACHE / "jobs.json"


def graph_for(config: Mapping[str, Any], on_a_node: bool) -> JobGraph:
    """The jobs that `brl run` planned, or else those for `--config overrides=...`."""
    if on_a_node:
        return JobGraph.from_text(CURRENT_GRAPH.read_text(encoding="utf-8"))
    if "jobs" in config:
        return JobGraph.from_text(config["jobs"])
    from rl.planning.config.overrides import split
    from rl.planning.planner import plan_jobs

    overrides = config.get("overrides") or []
    try:
        if stray := sorted(config.keys() - {"overrides"}):
            raise InputError(f'Settings go inside overrides: --config overrides="{stray[0]}=..."')
        return plan_jobs(overrides if isinstance(overrides, list) else split(str(overrides)))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        # Snakemake would dress any exception, SystemExit too, in a traceback.
        os._exit(2)


def python_command() -> str:
    """Runs this very `rl`. With -P, a file in the user's folder cannot shadow a library."""
    if not INSTALLED:
        paths = [str(PIPELINE), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return f"{shlex.quote(sys.executable)} -P"


def begin(graph: JobGraph) -> None:
    """Wait for any other run in this folder, then give each job its settings as a file."""
    try:
        _lock().acquire(blocking=False)
    except Timeout:
        print("Waiting for another run in this folder to finish.", flush=True)
        _lock().acquire()
    write_text(CURRENT_GRAPH, graph.to_text())
    for job in graph.jobs.values():
        job.failure.unlink(missing_ok=True)
        job.save()


@contextmanager
def begun(graph: JobGraph) -> Iterator[None]:
    begin(graph)
    try:
        yield
    finally:
        _lock().release()


@cache
def _lock() -> FileLock:
    """The system releases it when this process ends, however that happens."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return FileLock(RUN_LOCK)

"""Handing a graph of jobs to Snakemake."""

import getpass
import json
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import yaml

from rl.errors import InputError, require_extra
from rl.ops.threads import allowed_cores
from rl.planning.job import Job, JobGraph
from rl.planning.locations import CACHE, PIPELINE, SNAKEMAKE_LOG
from rl.planning.time_left import ProgressLine
from rl.progress import SHOWN_OVERALL

STDERR = 2


class Launcher:
    def __init__(self, cores: str | None, profile: str | None) -> None:
        self._profile = profile and _profile(profile)
        self._cores = cores or (None if profile else "all")

    def run(self, graph: JobGraph, dry_run: bool = False, rerun: str | None = None) -> int:
        options = ["--dry-run"] * dry_run + (["--forcerun", rerun] if rerun else [])
        status = self._call(graph, options, {})
        if status and not (dry_run or self._profile):
            graph.report_failures()
        return status

    def attempt(self, graph: JobGraph, goals: Sequence[Job]) -> None:
        """Make as many of these jobs as can be made, and leave any failures unannounced."""
        options = [*(str(job.marker) for job in goals), "--keep-going"]
        status = self._call(graph, options, {"failures_are_expected": True})
        if status not in (0, 1):
            raise InputError("Snakemake was stopped. The same command goes on from here.")

    def _call(self, graph: JobGraph, options: list[str], config: dict[str, Any]) -> int:
        dry_run, profile = "--dry-run" in options, self._profile
        command = [sys.executable, "-P", "-m", "snakemake", *options, *_default_options()]
        command += ["--profile", str(profile)] if profile else []
        command += ["--cores", self._cores] if self._cores else []
        if shared := profile and not dry_run:
            CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE.resolve() if shared else None) as folder:
            # A file passes any text safely, which a command line does not.
            file = Path(folder) / "jobs.json"
            file.write_text(json.dumps(config | {"jobs": graph.to_text()}), encoding="utf-8")
            command += ["--configfile", str(file)]
            env = _environment(Path(folder))
            if dry_run or profile:
                return _run(command, env, local=not profile)
            return self._followed(command, env, graph)

    def _followed(self, command: list[str], env: dict[str, str], graph: JobGraph) -> int:
        """Snakemake writes to stderr, which goes to a log. Its jobs write to stdout."""
        cores = allowed_cores()
        cores = min(cores, int(str(self._cores))) if str(self._cores).isdigit() else cores
        progress = ProgressLine(list(graph.jobs.values()), max(1, cores))
        CACHE.mkdir(parents=True, exist_ok=True)
        with SNAKEMAKE_LOG.open("wb") as log, closing(progress):
            return _run(command, env, True, progress, stdout=STDERR, stderr=log)


def _environment(scratch: Path) -> dict[str, str]:
    """Snakemake's variables. It needs a home, a cache and a user, which a container may lack."""
    env = {name: value for name, value in os.environ.items() if name != "SNAKEMAKE_PROFILE"}
    home = env.get("HOME", os.path.expanduser("~"))
    if not os.path.isabs(home):
        env["HOME"] = home = str(scratch)
    cache = env.get("XDG_CACHE_HOME") or os.path.join(home, ".cache")
    if not _can_write(os.path.join(cache, "snakemake")):
        env["XDG_CACHE_HOME"] = str(scratch / "cache")
        env.setdefault("MPLCONFIGDIR", str(scratch / "matplotlib"))
    try:
        getpass.getuser()
    except (KeyError, OSError):
        env["USER"] = "unknown"
    return env


def _can_write(folder: str) -> bool:
    """Whether files could be made in the folder, which need not exist yet."""
    if not os.path.isabs(folder):
        return False
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def _run(
    command: list[str],
    env: dict[str, str],
    local: bool,
    progress: ProgressLine | None = None,
    **streams: Any,
) -> int:
    """When this process is told to stop, it stops Snakemake and every job."""
    env = env | {SHOWN_OVERALL: "yes" if progress else ""}
    # A local Snakemake would answer Ctrl-C by waiting for its jobs, or with a traceback.
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    prepare = deaf if local and psutil.POSIX else None
    process = psutil.Popen(command, env=env, preexec_fn=prepare, **streams)
    try:
        while progress and psutil.wait_procs([process], timeout=1)[1]:
            progress.update()
        return int(process.wait())
    except KeyboardInterrupt:
        with suppress(psutil.NoSuchProcess):
            if local:
                _kill(process)
            else:
                process.send_signal(signal.SIGINT)  # so that it cancels its jobs on the cluster
            process.wait()
        raise


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more
        children = process.children()
        process.kill()
        for child in children:
            _kill(child)


def _default_options() -> list[str]:
    """The default profile as options, so that they hold beside any other profile."""
    text = (PIPELINE / "profiles" / "default" / "config.yaml").read_text(encoding="utf-8")
    options = [f"--{k}" if v is True else f"--{k}={v}" for k, v in yaml.safe_load(text).items()]
    return ["--snakefile", str(PIPELINE / "Snakefile"), "--workflow-profile=none", *options]


def _profile(name: str) -> Path | str:
    """A folder, one of ours, or else a name for Snakemake to look up."""
    if Path(name).is_dir() or name != "slurm":
        return name
    require_extra("slurm", "snakemake_executor_plugin_slurm", "--profile slurm")
    if not shutil.which("sbatch"):
        raise InputError("--profile slurm needs Slurm's sbatch, which is not on the PATH here.")
    return PIPELINE / "profiles" / name

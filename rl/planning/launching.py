"""Handing a plan to Snakemake."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import yaml

from rl.errors import InputError, require_extra
from rl.planning.job import Job, Plan
from rl.planning.locations import CACHE, PIPELINE


class Launcher:
    def __init__(self, cores: str | None, profile: str | None) -> None:
        self._profile = profile and _profile(profile)
        self._cores = cores or (None if profile else "all")

    def run(self, plan: Plan, dry_run: bool = False, rerun: str | None = None) -> int:
        options = ["--dry-run"] * dry_run + (["--forcerun", rerun] if rerun else [])
        return self._call(options, {"plan": plan.to_text()})

    def attempt(self, plan: Plan, goals: Sequence[Job]) -> None:
        """Make as many of these jobs as can be made, and leave any failures unannounced."""
        options = [*(str(job.marker) for job in goals), "--keep-going"]
        status = self._call(options, {"plan": plan.to_text(), "failures_are_expected": True})
        if status not in (0, 1):
            raise InputError("Snakemake was stopped. The same command goes on from here.")

    def _call(self, options: list[str], config: dict[str, Any]) -> int:
        dry_run, profile = "--dry-run" in options, self._profile
        command = [sys.executable, "-P", "-m", "snakemake", *options, *_default_options()]
        command += ["--profile", str(profile)] if profile else []
        command += ["--cores", self._cores] if self._cores else []
        command += [] if dry_run or profile else ["--quiet", "all"]
        if shared := profile and not dry_run:
            CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE.resolve() if shared else None) as folder:
            # A file passes any text safely, which a command line does not.
            file = Path(folder) / "plan.json"
            file.write_text(json.dumps(config), encoding="utf-8")
            return _run([*command, "--configfile", str(file)], local=not profile)


def _run(command: list[str], local: bool) -> int:
    """When this process is told to stop, it stops Snakemake and every job."""
    env = {name: value for name, value in os.environ.items() if name != "SNAKEMAKE_PROFILE"}
    # A local Snakemake would answer Ctrl-C by waiting for its jobs, or with a traceback.
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    process = psutil.Popen(command, env=env, preexec_fn=deaf if local and psutil.POSIX else None)
    try:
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
    """The default profile as options, since Snakemake would announce it however quiet it is."""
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

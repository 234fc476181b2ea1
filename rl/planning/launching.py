"""Handing a plan to Snakemake."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
            return subprocess.run([*command, "--configfile", str(file)], check=False).returncode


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

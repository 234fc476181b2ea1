"""Learn, calibrate and evaluate policies, and write a report."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from rl.errors import InputError, require_extra
from rl.planning.job import STAGES, Plan
from rl.planning.locations import CACHE, PIPELINE

EXAMPLES = """
  brl run experiment=smoke
  brl run env=slot_filling learner=bftq,ftq seed=0,1,2
  brl run env=gym env.id=my_env.py:MyEnv budgets=[0,0.5,1] name=mine
  brl run env=logs env.path=decisions.csv learner=mftq
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--cores", type=_cores, help="default: all")
    parser.add_argument("-n", "--dry-run", action="store_true", help="list the jobs, and run none")
    parser.add_argument(
        "-R",
        "--rerun",
        choices=STAGES,
        metavar="STAGE",
        help="run a stage again, and those after it",
    )
    parser.add_argument("--profile", help="a Snakemake profile's folder or name, such as slurm")
    parser.add_argument("--config-dir", type=Path, help="your own config folder; default: ./conf")


def main(arguments: argparse.Namespace) -> int:
    from rl.planning.planner import make_plan

    if arguments.config_dir and not arguments.config_dir.is_dir():
        raise InputError(f"--config-dir {arguments.config_dir} is not a folder.")
    profile = arguments.profile and _profile(arguments.profile)
    plan = make_plan(arguments.overrides, arguments.config_dir or Path("conf"))
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(PIPELINE / "Snakefile")]
    command += _default_options()
    command += ["--profile", str(profile)] if profile else []
    command += ["--cores", cores] if (cores := arguments.cores or (not profile and "all")) else []
    command += ["--dry-run"] if arguments.dry_run else [] if profile else ["--quiet", "all"]
    command += ["--forcerun", arguments.rerun] if arguments.rerun else []
    if not (arguments.dry_run or arguments.rerun):
        print(_outlook(plan), file=sys.stderr, flush=True)
    if shared := profile and not arguments.dry_run:
        CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE.resolve() if shared else None) as folder:
        # A file passes any text safely, which a command line does not.
        config = Path(folder) / "plan.json"
        config.write_text(json.dumps({"plan": plan.to_text()}), encoding="utf-8")
        status = subprocess.run([*command, "--configfile", str(config)], check=False).returncode
    if status == 0 and not arguments.dry_run:
        from rl.reporting.terminal import closing_words

        print(closing_words(plan.analysis.folder))
    return status


def _default_options() -> list[str]:
    """The default profile as options, since Snakemake would announce it however quiet it is."""
    text = (PIPELINE / "profiles" / "default" / "config.yaml").read_text(encoding="utf-8")
    options = [f"--{k}" if v is True else f"--{k}={v}" for k, v in yaml.safe_load(text).items()]
    return ["--workflow-profile=none", *options]


def _profile(name: str) -> Path | str:
    """A folder, one of ours, or else a name for Snakemake to look up."""
    if Path(name).is_dir() or name != "slurm":
        return name
    require_extra("slurm", "snakemake_executor_plugin_slurm", "--profile slurm")
    if not shutil.which("sbatch"):
        raise InputError("--profile slurm needs Slurm's sbatch, which is not on the PATH here.")
    return PIPELINE / "profiles" / name


def _cores(text: str) -> str:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"give a whole number above 0 or 'all', not '{text}'")
    return text


def _outlook(plan: Plan) -> str:
    if plan.analysis.marker.exists():
        return "Nothing to be done: these results are up to date."
    cached = sum(job.marker.exists() for job in plan.jobs.values())
    return f"Running {len(plan.jobs) - cached} jobs; {cached} more are cached."

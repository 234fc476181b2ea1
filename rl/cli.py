"""The `brl` command."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from rl.errors import InputError
from rl.planning.job import STAGES, Plan
from rl.planning.locations import PIPELINE

EXAMPLES = """examples:
  brl run experiment=smoke
  brl run env=slot_filling learner=bftq,ftq seed=0,1,2
  brl run env=gym env.id=my_env.py:MyEnv budgets=[0,0.5,1] name=mine
"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Overrides may stand on both sides of an option.
    arguments, more = parser.parse_known_args(argv)
    if options := [word for word in more if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    arguments.overrides += more
    try:
        return _run(arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("brl", description="One policy with a budget dial.")
    parser.add_argument("--version", action="version", version=version("budgeted-rl"))
    run = parser.add_subparsers(dest="command", required=True).add_parser(
        "run",
        help="learn, calibrate and evaluate policies, and write a report",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("overrides", nargs="*", metavar="key=value", help="commas make a sweep")
    run.add_argument("-c", "--cores", type=_cores, default="all", help="default: all")
    run.add_argument("-n", "--dry-run", action="store_true", help="list the jobs, and run none")
    run.add_argument(
        "-R",
        "--rerun",
        choices=STAGES,
        metavar="STAGE",
        help="run a stage again, and those after it",
    )
    run.add_argument("--config-dir", type=Path, help="your own config folder; default: ./conf")
    return parser


def _cores(text: str) -> str:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"give a whole number above 0 or 'all', not '{text}'")
    return text


def _run(arguments: argparse.Namespace) -> int:
    from rl.planning.planner import make_plan

    if arguments.config_dir and not arguments.config_dir.is_dir():
        raise InputError(f"--config-dir {arguments.config_dir} is not a folder.")
    plan = make_plan(arguments.overrides, arguments.config_dir or Path("conf"))
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(PIPELINE / "Snakefile")]
    command += ["--workflow-profile", str(PIPELINE / "profiles" / "default")]
    command += ["--cores", arguments.cores]
    command += ["--dry-run"] if arguments.dry_run else ["--quiet", "all"]
    command += ["--forcerun", arguments.rerun] if arguments.rerun else []
    if not (arguments.dry_run or arguments.rerun):
        print(_outlook(plan), file=sys.stderr, flush=True)
    with TemporaryDirectory() as folder:
        # A file passes any text safely, which a command line does not.
        config = Path(folder) / "plan.json"
        config.write_text(json.dumps({"plan": plan.to_text()}), encoding="utf-8")
        status = subprocess.run([*command, "--configfile", str(config)], check=False).returncode
    if status == 0 and not arguments.dry_run:
        from rl.reporting.terminal import closing_words

        print(closing_words(plan.analysis.folder))
    return status


def _outlook(plan: Plan) -> str:
    if plan.analysis.marker.exists():
        return "Nothing to be done: these results are up to date."
    cached = sum(job.marker.exists() for job in plan.jobs.values())
    return f"Running {len(plan.jobs) - cached} jobs; {cached} more are cached."


if __name__ == "__main__":
    sys.exit(main())

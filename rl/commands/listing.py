"""Show the environments, learners, experiments and search spaces that there are."""

import argparse
from pathlib import Path

from rl.commands.options import add_config_dir
from rl.errors import InputError

EXAMPLES = """
  brl list
  brl list learners
"""

GROUPS = {
    "environments": ("env", "env"),
    "learners": ("learner", "learner"),
    "experiments": ("experiment", "experiment"),
    "spaces": ("space", "search.space"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", default="", help=f"one of {', '.join(GROUPS)}")
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.planning.config.composing import Composer

    wanted = [title for title in GROUPS if title.startswith(arguments.what.removesuffix("s"))]
    if not wanted or arguments.overrides:
        raise InputError(f"brl list takes one of {', '.join(GROUPS)}, or nothing for all of them.")
    composer = Composer(arguments.config_dir)
    for title in wanted:
        group, key = GROUPS[title]
        files = composer.files(group)
        print(f"{title.capitalize()} ({key}=)")
        for name, path in files.items():
            yours = " (yours)" * path.is_relative_to(arguments.config_dir / group)
            print(f"  {name:<{max(map(len, files))}}  {_summary(path)}{yours}".rstrip())
        print()
    return 0


def _summary(path: Path) -> str:
    """Its first comment."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    comments = (line.lstrip("# ") for line in lines if line.startswith("#"))
    return next((each for each in comments if not each.startswith("@package")), "")

"""Learn one policy from logs or a simulator, and write a report."""

import argparse

from rl.commands import run
from rl.commands.options import add_source

EXAMPLES = """
  brl fit decisions.csv env.cost_key=leak name=pumps
  brl fit machine.py:Machine env.horizon=10 env.max_cost=1
  brl fit slot_filling
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    run.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.planning.config.composing import Composer
    from rl.planning.config.sources import env_settings

    tasks = Composer(arguments.config_dir).files("env")
    return run.main(arguments, env_settings(arguments.source, tasks) | {"learner": "auto"})

"""Say what was understood of a file of logs."""

import argparse
from collections.abc import Sequence

from rl.envs.base import LoggedData

EXAMPLES = """
  brl inspect decisions.csv
  brl inspect calls.tsv env.cost_key=complaint env.observations=[wait,tier]
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", metavar="FILE", help="anything that env.path takes")


def main(arguments: argparse.Namespace) -> int:
    from rl.logs.overview import overview

    print(overview(read_logs(arguments.logs, arguments.overrides)))
    return 0


def read_logs(path: str, overrides: Sequence[str]) -> LoggedData:
    """`overrides` are the `env.` settings that `brl run` would take."""
    from rl.logs.source import Logs
    from rl.planning.config.overrides import single_values
    from rl.planning.config.validation import build

    typed = single_values(overrides)
    settings = {key.removeprefix("env."): value for key, value in typed.items() if key != "env"}
    return build(Logs, settings | {"path": path}, "env").read()

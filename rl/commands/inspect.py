"""Say what was understood of a file of logs."""

import argparse
from collections.abc import Sequence

from rl.envs.base import Logbook
from rl.errors import InputError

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


def read_logs(path: str, overrides: Sequence[str]) -> Logbook:
    """`overrides` are the `env.` settings that `brl run` would take."""
    from rl.logs.source import Logs
    from rl.planning.overrides import parse
    from rl.planning.validation import build

    settings = {}
    for key, values in parse(overrides).items():
        if len(values) > 1:
            raise InputError(f"{key} takes one value here. A list goes in brackets: {key}=[a,b].")
        if key != "env":
            settings[key.removeprefix("env.")] = values[0]
    return build(Logs, settings | {"path": path}, "env").read()

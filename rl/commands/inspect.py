"""Say what was understood of a file of logs."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rl.data.observations import Layout
from rl.data.urls import is_url
from rl.errors import InputError
from rl.logs.source import Logs, logs_from

if TYPE_CHECKING:
    from rl.logs.formats.cells import Cells

EXAMPLES = """
  brl inspect decisions.csv
  brl inspect calls.tsv env.cost_key=complaint env.observations=[wait,tier]
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", metavar="FILE", help="anything that env.path takes")


def main(arguments: argparse.Namespace) -> int:
    from rl.logs.overview import overview

    print(overview(logs_at(arguments.logs, arguments.overrides).read_or_sample()))
    return 0


def logs_at(path: str, overrides: Sequence[str]) -> Logs:
    """`overrides` are the `env.` settings that `brl run` would take."""
    from rl.planning.config.overrides import single_values
    from rl.planning.config.validation import build

    typed = single_values(overrides)
    settings = {key.removeprefix("env."): value for key, value in typed.items() if key != "env"}
    query = settings.pop("query", None) if is_url(path) else None
    options = vars(build(Logs, settings | {"path": ""}, "env"))
    del options["path"], options["query"]
    return logs_from(path, query, "env.query", **options)


def observations_at(path: str, overrides: Sequence[str], layout: Layout) -> "Cells":
    """A table that need hold no more than a policy's observation columns."""
    from rl.logs.formats.cells import Cells
    from rl.logs.formats.total_row import without_sums

    logs = logs_at(path, overrides)
    if not (layout.names and logs.is_table()):
        raise InputError(
            "This takes a CSV, Parquet, Excel or Stata table, and a policy that learned from one."
        )
    sheet = replace(logs, observations=layout.names).sheet()
    return Cells(without_sums(sheet, logs.decimal), logs.decimal)

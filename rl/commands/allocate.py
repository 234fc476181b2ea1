"""Give each row of a table an action, within a total cost."""

import argparse
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rl.commands.inspect import logs_at
from rl.commands.options import add_force, budget, check_replaceable
from rl.errors import InputError
from rl.logs.source import Logs

EXAMPLES = """
  brl allocate results/mail/policies/auto/seed0 customers.csv --total 3000 --out plan.csv
  brl allocate results/calls/policies/auto/seed0 customers.csv --total money=3000,minutes=900
  brl allocate results/mail/policies/auto/seed0 customers.csv --by region --per-group 400
"""
MAX_LISTED = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help="a policy folder")
    parser.add_argument("table", metavar="TABLE", help="a row for each decision to make")
    parser.add_argument("--total", type=budget, help="the most to spend on all rows")
    parser.add_argument(
        "--value", type=float, help="of a unit of reward; stop where an action costs more"
    )
    parser.add_argument(
        "--pay-once", action="store_true", help="a unit's rows share the cost of one action"
    )
    parser.add_argument("--by", metavar="COLUMN", help="that names each row's group")
    parser.add_argument(
        "--per-group", help="the most that a group spends: a number, name=amount,… or a table"
    )
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("plan.csv"), help="default: plan.csv"
    )
    add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.deploy.plans.groups import Groups
    from rl.deploy.plans.planning import Planning
    from rl.deploy.plans.tables import StoredTable
    from rl.deploy.plans.terms import Terms
    from rl.deploy.storage import policy_folder, read_policy
    from rl.logs.formats.writing import TABLES, write_blocks

    if (out := arguments.out).suffix.lower() not in TABLES:
        raise InputError(f"Cannot write {out}. Name a {', '.join(TABLES)} file.")
    if out.resolve().is_relative_to(Path(arguments.table).expanduser().resolve()):
        raise InputError(f"{out} is the table itself, or in it. Name another file for the plan.")
    check_replaceable(out, arguments.force)
    # A plan goes by the model of outcomes, and so never needs the user's code.
    policy = read_policy(policy_folder(arguments.policy))
    groups = Groups.of(arguments.by, _group_totals(arguments.per_group))
    terms = Terms.of(policy.family, arguments.total, arguments.value, arguments.pay_once, groups)
    table = StoredTable(logs_at(arguments.table, arguments.overrides), policy.family.task)
    planning = Planning(policy.family, policy.certificate.plans, terms)
    first = next(blocks := table.planned(planning))  # by then the whole table has been read
    write_blocks(out, chain([first], blocks), table.separator, table.decimal)

    for action, count in planning.counts.most_common(MAX_LISTED):
        print(f"{count:>12,.0f}  {action}")
    for warning in table.warnings:
        print(f"warning: {warning}")
    print(f"{planning.summary}\nWrote {planning.rows:,} rows to {out}.")
    return 0


def _group_totals(text: str | None) -> Any:
    """From a number, a list such as north=400,south=300, or a table of groups and totals."""
    from rl.logs.formats.cells import Cells

    if text is None:
        return None
    if not Path(text).is_file():
        try:
            return budget(text)
        except argparse.ArgumentTypeError:
            raise InputError(
                f"--per-group {text} is no number, no file and no list like north=400,south=300."
            ) from None
    cells = Cells(Logs(text).sheet(), None)
    if len(cells.sheet.names) != 2:
        raise InputError(f"{text} must have a header and two columns: the group, and its total.")
    group, total = cells.sheet.names
    codes, words = cells.words(group)
    if len(words) < len(codes):
        repeated = words[np.bincount(codes).argmax()]
        raise InputError(f"{text} lists '{repeated}' twice. List it once.")
    return dict(zip((words[code] for code in codes), cells.numbers(total).tolist(), strict=True))

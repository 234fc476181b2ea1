"""Give each row of a table an action, within a total cost."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from rl.commands.inspect import observations_at
from rl.commands.options import add_force, budget, check_replaceable
from rl.data.words import folded
from rl.errors import InputError
from rl.types import Array

EXAMPLES = """
  brl allocate results/mail/policies/auto/seed0 customers.csv --total 3000 --out plan.csv
  brl allocate results/calls/policies/auto/seed0 customers.csv --total money=3000,minutes=900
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
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("plan.csv"), help="default: plan.csv"
    )
    add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.deploy.allocation import Table, check_can_plan, making_room, plan_for, with_new_names
    from rl.deploy.storage import policy_folder, read_policy
    from rl.logs.formats.groupings import units_in
    from rl.logs.formats.observed import require_columns, rows_in
    from rl.logs.formats.writing import TABLES, write_sheet_with

    if (out := arguments.out).suffix.lower() not in TABLES:
        raise InputError(f"Cannot write {out}. Name a {', '.join(TABLES)} file.")
    if out.resolve() == Path(arguments.table).expanduser().resolve():
        raise InputError(f"{out} is the table itself. Name another file for the plan.")
    check_replaceable(out, arguments.force)
    # A plan goes by the model of outcomes, and so never needs the user's code.
    policy = read_policy(policy_folder(arguments.policy))
    family = policy.family
    if function := family.task.feature_function:
        raise InputError(f"This policy sees rows through {function}, so plan from Python.")
    asked = arguments.total, arguments.value, arguments.pay_once
    check_can_plan(family, 0, *asked)
    cells = observations_at(arguments.table, arguments.overrides, family.task.layout)
    terms = check_can_plan(family, len(cells.sheet.rows), *asked)
    require_columns(family.task.layout, arguments.table, list(cells.sheet.names.values()))

    def column(name: str) -> Array:
        codes, words = cells.words(folded(name))
        return np.array(words, object)[codes]

    layout, notes = with_new_names(family.task.layout, column)
    key, every = folded(family.task.unit_key or ""), np.arange(len(cells.sheet.rows))
    unit = units_in(cells, key, every) if key in cells.sheet.names else None
    observed, place = partial(rows_in, layout, cells), cells.sheet.place
    table = Table.of(family.task, observed, lambda name: cells.numbers(folded(name)), place, unit)
    plan = plan_for(family, policy.certificate.plans, table, terms)
    plan = plan._replace(notes=(*plan.notes, *notes))
    write_sheet_with(out, cells, making_room(list(cells.sheet.names.values()), plan), plan.columns)

    actions, counts = np.unique(plan.action, return_counts=True)
    for i in np.argsort(-counts, kind="stable")[:MAX_LISTED]:
        print(f"{counts[i]:>12,}  {actions[i]}")
    for warning in (*cells.sheet.warnings, *cells.warnings):
        print(f"warning: {warning}")
    print(f"{plan.summary}\nWrote {len(plan.action):,} rows to {out}.")
    return 0

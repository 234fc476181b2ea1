"""Print a ledger's status. The exit status is 1 if its alarm has sounded."""

import argparse
import json
from pathlib import Path

from rl.commands.options import add_force, check_replaceable
from rl.errors import InputError

EXAMPLES = """
  brl ledger spend.db
  brl ledger postgresql://app@db/shop --name march --page march.html
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a ledger's file, or a PostgreSQL URL")
    parser.add_argument("--name", default="default", help="if the store holds several ledgers")
    parser.add_argument("--page", type=Path, help="write spending against the plan to this .html")
    parser.add_argument("--json", action="store_true", help="print the status as JSON")
    add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.deploy.ledger.books import open_ledger
    from rl.reporting.spending import status_text, write_page

    if page := arguments.page:
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"Cannot write {page}. Name an .html file.")
        check_replaceable(page, arguments.force)
    with open_ledger(arguments.store, arguments.name) as ledger:
        status = ledger.status()
        print(json.dumps(status, indent=1) if arguments.json else status_text(ledger, status))
        if page:
            write_page(page, ledger, status)
    return int(status["alarm"])

"""The `brl` command."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version

from rl.commands import (
    analyze,
    clean,
    drift,
    evaluate,
    export,
    fit,
    inspect,
    listing,
    run,
    search,
    watch,
)
from rl.errors import InputError

COMMANDS = {
    "fit": fit,
    "evaluate": evaluate,
    "run": run,
    "search": search,
    "analyze": analyze,
    "list": listing,
    "clean": clean,
    "inspect": inspect,
    "export": export,
    "drift": drift,
    "watch": watch,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Overrides may stand on both sides of an option.
    arguments, more = parser.parse_known_args(argv)
    if options := [word for word in more if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    arguments.overrides += more
    try:
        return int(COMMANDS[arguments.command].main(arguments))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("brl", description="One policy with a budget dial.")
    parser.add_argument("--version", action="version", version=version("budgeted-rl"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog="examples:" + module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.add_argument("overrides", nargs="*", default=[], metavar="key=value")
    return parser


def console() -> None:
    # Importing libraries makes no garbage, and collecting as often as usual slows it by a fifth.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    console()

"""The `brl` command."""

import argparse
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from rl.errors import InputError
from rl.supervision import STOPS, Crash, supervised

COMMANDS = (
    *("check", "fit", "evaluate", "allocate", "ledger", "run", "search", "analyze", "list"),
    *("clean", "inspect", "export", "drift", "watch"),
)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        parser = _parser()
        # Overrides may stand on both sides of an option.
        arguments, more = parser.parse_known_args(argv)
        if options := [word for word in more if word.startswith("-")]:
            parser.error(f"unrecognized arguments: {' '.join(options)}")
        arguments.overrides += more
        return int(arguments.main(arguments))
    except MemoryError:
        return _error("There is not enough memory. Use fewer episodes or columns.")
    except (InputError, OSError) as error:
        return _error(error)
    except KeyboardInterrupt as stop:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)


def _error(reason: object) -> int:
    print(f"error: {reason}", file=sys.stderr)
    return 2


def _parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser("brl", description="One policy with a budget dial.")
    parser.add_argument("--version", action="version", version=version("budgeted-rl"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"rl.commands.{'listing' if name == 'list' else name}")
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog="examples:" + module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.add_argument("overrides", nargs="*", default=[], metavar="key=value")
        command.set_defaults(main=module.main)
    return parser


def console() -> None:
    # Importing libraries makes no garbage, and collecting as often as usual slows it by a fifth.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in STOPS:
        signal.signal(number, _stop)
    try:
        status = supervised(main)
    except Crash as crash:
        status = _error(crash)
    finally:
        gc.freeze()  # so that exiting does not search it all for cycles
    sys.exit(status)


def _stop(number: int, _: object) -> None:
    """Only the first signal counts, so that another cannot break the cleaning up."""
    for each in STOPS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt(number)


if __name__ == "__main__":
    console()

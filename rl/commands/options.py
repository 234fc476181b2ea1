"""Options that several commands take."""

import argparse
import re
from pathlib import Path

from rl.errors import InputError


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        type=_folder,
        default=Path("conf"),
        help="your own config folder; default: ./conf",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="replace an existing file")


def check_replaceable(out: Path, force: bool) -> None:
    if out.exists() and not force:
        raise InputError(f"{out} exists. Add --force to replace it.")


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="logs, a Gymnasium id, file.py:Class or a built-in task"
    )


def add_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--cores", type=_cores, help="default: all")
    parser.add_argument("--profile", help="a Snakemake profile's folder or name, such as slurm")
    add_config_dir(parser)


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def _cores(text: str) -> str:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"give a whole number above 0 or 'all', not '{text}'")
    return text


def budget(text: str) -> float | dict[str, float]:
    """A number, or one for each cost, as in fuel=5,faults=0.2 or {fuel:5,faults:0.2}."""
    pairs = [re.split("[=:]", each) for each in text.strip("{} ").split(",")]
    try:
        return (
            {name.strip(): float(value) for name, value in pairs} if pairs[0][1:] else float(text)
        )
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a number, nor one for each cost as in fuel=5,faults=0.2"
        ) from None

"""Rebuild the tables and the report from stored results, or compare several."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rl.data.files import STAMP, claim
from rl.errors import InputError
from rl.planning.locations import RESULTS
from rl.types import Objective

EXAMPLES = """
  brl analyze results/default
  brl analyze results/monday results/tuesday --out results/both objective=area
"""


@dataclass(frozen=True)
class _Ranking:
    objective: Objective | None = None
    solved: float | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="a results folder")
    parser.add_argument(
        "--out", type=Path, help=f"default: that folder or, for several, {RESULTS / 'comparison'}"
    )


def main(arguments: argparse.Namespace) -> int:
    from rl.commands.summary import summary_text
    from rl.reporting import results
    from rl.reporting.merging import merge
    from rl.reporting.publishing import outdate, publishing
    from rl.stages.analyze import write_report

    words = [*arguments.folders, *arguments.overrides]
    overrides = [word for word in words if "=" in word and not Path(word).exists()]
    folders = [Path(word).expanduser() for word in words if word not in overrides]
    folders = list({folder.resolve(): folder for folder in folders}.values())
    changes = _changes(overrides)
    for folder in folders or [Path("DIR")]:
        if not (folder / results.SETTINGS).is_file():
            raise InputError(
                f"{folder} is not a results folder: it has no {results.SETTINGS}. "
                f"Name one such as {RESULTS / 'default'}."
            )
    parts = [results.load(folder) for folder in folders]
    if changes:
        for i, part in enumerate(parts):
            runs = tuple(replace(r, settings=r.settings | changes) for r in part.experiment.runs)
            # A search's winner and its fresh scores belong to its own objective.
            parts[i] = replace(part, experiment=replace(part.experiment, runs=runs, search=None))
    merges = len(parts) > 1 or bool(arguments.out)
    found = parts[0]
    out = arguments.out or (RESULTS / "comparison" if merges else found.folder)
    if merges:
        _check_free(out, folders)
    with publishing(out, whole=merges) as staged:
        if merges:
            found = merge(parts, claim(staged), out.name)
        write_report(found, staged, out)
    if changes:
        outdate(out)
    print(summary_text(out, found.experiment))
    return 0


def _changes(overrides: list[str]) -> dict[str, Any]:
    from rl.planning.config.overrides import parse
    from rl.planning.config.validation import build

    axes = parse(overrides)
    if any(key not in vars(_Ranking()) or len(values) > 1 for key, values in axes.items()):
        raise InputError("brl analyze takes results folders, one objective= and one solved=.")
    checked = build(_Ranking, {key: values[0] for key, values in axes.items()})
    return {key: getattr(checked, key) for key in axes}


def _check_free(out: Path, folders: list[Path]) -> None:
    """Only an earlier comparison may be replaced."""
    taken = out.is_dir() and any(out.iterdir()) and not (out / STAMP).exists()
    if taken or out.resolve() in map(Path.resolve, folders):
        raise InputError(f"{out} holds other files. Name a new folder with --out.")
